"""JSON Lines, read so that a bad line does not stop the others from being read."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from selfrag.errors import InvalidInputError
from selfrag.limits import MESSAGE_BYTES
from selfrag.text.encoding import open_text

_UNSTORABLE = re.compile(r"[\ud800-\udfff]")

Record = dict[str, Any] | InvalidInputError


def read_json_lines(data: bytes) -> Iterator[tuple[int, Record]]:
    """Yield each non-blank line's number, from 1, with its object or its error. Never raises."""
    return ((number, record) for number, record, _ in stream_json_lines(io.BytesIO(data)))


def stream_json_lines(stream: BinaryIO) -> Iterator[tuple[int, Record, int]]:
    """Like `read_json_lines`, but also yield about how many bytes each line takes."""
    number = 0
    try:
        text = open_text(stream, errors="surrogateescape")
        while line := text.readline(MESSAGE_BYTES):
            if len(line) == MESSAGE_BYTES:
                raise InvalidInputError(f"no line ends within {MESSAGE_BYTES:,} characters; split it")
            number, size = number + 1, len(line.encode(text.encoding, "replace"))
            # Files that were joined end to end keep their byte-order marks and end-of-file marks.
            if line := line.strip(" \t\n\f\v\x1a\ufeff"):
                try:
                    yield number, _read_object(line), size
                except InvalidInputError as error:
                    yield number, error, size
    except UnicodeDecodeError as error:
        yield number + 1, InvalidInputError(f"corrupt {error.encoding.upper()} text from here on"), 0
    except InvalidInputError as error:
        yield number + 1, error, 0


def _read_object(text: str) -> dict[str, Any]:
    if _UNSTORABLE.search(text):
        raise InvalidInputError("the line is not in the encoding of the file's start; save the file as UTF-8")
    try:
        value = json.loads(text, strict=False)  # Lets a literal tab stand inside a string.
        unescaped = json.dumps(value, ensure_ascii=False)
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at")
        raise InvalidInputError(f"not valid JSON: {reason} at column {error.colno}") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInputError("the JSON is nested too deeply or holds a huge number") from error
    if not isinstance(value, dict):
        raise InvalidInputError("not a JSON object; write one {...} on each line")
    if found := _UNSTORABLE.search(unescaped):
        raise InvalidInputError(f"a string holds a lone surrogate (\\u{ord(found[0]):04x}); remove it")
    return value
