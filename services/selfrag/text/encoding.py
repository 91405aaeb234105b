"""Turns bytes into text, in the encoding that chardet detects."""

import io
import re
from collections.abc import Sequence
from typing import BinaryIO, cast

from selfrag.errors import InvalidInputError

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# With all of chardet's encodings to choose from, a short Western text often passes for a rare one.
_ENCODINGS = (
    *UNICODE,
    *("ascii", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("koi8_r", "iso8859_2", "cp932", "euc_jp", "gb18030", "big5", "cp949"),
)
# A table whose only special character is "£" fits several code pages about equally. The commonest wins.
_PRIOR = {"Windows-1252": 0.005}
_STREAM_SAMPLE_BYTES = 4 * 1024 * 1024

_TERMINAL_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,32}[mK]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\ufeff]")


def decode(data: bytes) -> str:
    """Return the text with LF line ends, and without control characters or a log's colour codes."""
    data = _TERMINAL_COLOUR.sub(b"", data)
    try:
        text = data.decode(_detect(data, _ENCODINGS))
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"corrupt {error.encoding.upper()} text at byte {error.start}") from error
    return _CONTROL.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def open_text(stream: BinaryIO, errors: str, encodings: Sequence[str] = _ENCODINGS) -> io.TextIOWrapper:
    """Read a stream that need not fit in memory. Its first 4 MiB decide the encoding."""
    buffered = io.BufferedReader(cast(io.RawIOBase, stream), _STREAM_SAMPLE_BYTES)
    return io.TextIOWrapper(buffered, _detect(buffered.peek(), encodings), errors)


def _detect(data: bytes, encodings: Sequence[str]) -> str:
    import chardet  # It is slow to load, and most commands read no text file.

    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        include_encodings=encodings,
        no_match_encoding="utf-8",
    )
    encoding = max(guesses, key=lambda guess: guess["confidence"] + _PRIOR.get(guess["encoding"] or "", 0))[
        "encoding"
    ]
    if encoding is None:
        raise InvalidInputError("binary data, not text; check that the suffix matches the format")
    # A stream that starts in ASCII may go on in UTF-8.
    return "utf-8" if encoding == "ascii" else encoding
