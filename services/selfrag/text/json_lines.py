"""JSON Lines, read so that a bad line costs only itself."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from selfrag.errors import InvalidInputError
from selfrag.text.encoding import decode, wide_encoding

_UNSTORABLE = re.compile(r"[\ud800-\udfff]")


def read_json_lines(data: bytes) -> Iterator[tuple[int, dict[str, Any] | InvalidInputError]]:
    """Yield each non-blank line's number, from 1, with its object or its error. Never raises."""
    if wide := wide_encoding(data):
        try:
            text = data.decode(wide, "surrogatepass")
        except UnicodeDecodeError:  # Cut off in mid-character, which spoils the last line only.
            text = data.decode(wide, "replace")
        data = text.encode(errors="surrogatepass")
    # Unlike str, bytes split at CR and LF only: U+2028 is legal inside a JSON string.
    for number, line in enumerate(data.splitlines(), start=1):
        if line := line.removeprefix(codecs.BOM_UTF8).strip(b" \t\f\v\x1a"):
            try:
                yield number, _read_object(line)
            except InvalidInputError as error:
                yield number, error


def _read_object(line: bytes) -> dict[str, Any]:
    try:
        text = line.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        text = decode(line)
    try:
        value = json.loads(text, strict=False)  # Lets a literal tab stand inside a string.
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at")
        raise InvalidInputError(f"not valid JSON: {reason} at column {error.colno}") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInputError("the JSON is nested too deeply or holds a huge number") from error
    if not isinstance(value, dict):
        raise InvalidInputError("not a JSON object; write one {...} on each line")
    _check_strings(value)
    return value


def _check_strings(value: object) -> None:
    pending = [value]
    while pending:
        match pending.pop():
            case dict() as mapping:
                pending += [*mapping, *mapping.values()]
            case list() as items:
                pending += items
            case str() as text if found := _UNSTORABLE.search(text):
                raise InvalidInputError(
                    f"a string holds a lone surrogate (\\u{ord(found[0]):04x}); remove it"
                )
