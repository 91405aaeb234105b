"""From bytes to text, whichever way an editor saved them."""

import codecs
import re
from contextlib import suppress

from selfrag.errors import InvalidInputError

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_WIDE_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_BINARY_MARKS = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")
_LEGACY = (
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("koi8_r", "iso8859_2", "cp932", "euc_jp", "gb18030", "big5", "cp949"),
)
_SAMPLE = 65_536

_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]{0,32}[mK]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_ESCAPED_BYTE = re.compile(r"[\udc80-\udcff]")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
# Other scripts read as cp1252 give runs of accented letters, or symbols inside words.
_NOT_WESTERN = re.compile(r"[À-ÿ]{3}|[¡-ÿ]{4}|[ƒ†‡ˆ‰‹›¢-¬¯±-³¹¼-¾][^\W\d]|[a-z][¹³¿][a-z]|[\x80-\x9f]")
# As browsers do, read the five bytes that cp1252 leaves undefined as Latin-1.
_CP1252 = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))


def decode(data: bytes, declared: str | None = None) -> str:
    """Return the text with LF line ends and no control characters, or refuse binary data.

    `declared` is the encoding that the file claims. It counts only for bytes that are not
    Unicode, since editors convert a file and leave its declaration behind.
    """
    if data.startswith(_BINARY_MARKS):
        raise _binary()
    if wide := wide_encoding(data):
        try:
            text = data.decode(wide)
        except UnicodeDecodeError as error:
            raise InvalidInputError(f"corrupt {wide.upper()} text at byte {error.start}") from error
    else:
        text = _decode_narrow(data.removeprefix(codecs.BOM_UTF8), declared)
    text, controls = _CONTROL.subn("", _TERMINAL_COLOUR.sub("", text.rstrip("\0")))
    if controls > max(2, len(text) // 25):
        raise _binary()
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def wide_encoding(data: bytes) -> str | None:
    """Name the UTF-16 or UTF-32 encoding that the bytes are in, if they are in one."""
    for marks, encoding in _WIDE_MARKS:
        if data.startswith(marks):
            return encoding
    sample = data[:_SAMPLE]
    if b"\0" not in sample:
        return None
    # Pairs of ASCII letters read as Chinese, so a stray NUL must not pass for a wide space.
    is_plain = sample.isascii() and sum(byte < 9 for byte in sample) * 10 < len(sample)
    found = []
    for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        with suppress(UnicodeDecodeError):
            text = codecs.getincrementaldecoder(encoding)().decode(sample, final=len(data) <= _SAMPLE)
            spaces, latin = text.count(" ") + text.count("\n"), len(text.encode("ascii", "ignore"))
            readable = "".join(text.split()).isprintable() or not _CONTROL.search(text)
            if readable and (latin * 2 > len(text) or (spaces * 200 > len(text) and not is_plain)):
                found.append((spaces, latin, encoding))
    return max(found)[2] if found else None


def _decode_narrow(data: bytes, declared: str | None) -> str:
    with suppress(UnicodeDecodeError):
        return data.decode()
    escaped = data.decode(errors="surrogateescape")
    stray = _ESCAPED_BYTE.subn("", escaped)[1]
    if _NON_ASCII.subn("", escaped)[1] >= 2 * stray:
        # UTF-8 with a few bytes pasted in from an older editor.
        return _ESCAPED_BYTE.sub(lambda byte: _CP1252[ord(byte[0]) - 0xDC00], escaped)
    if declared:
        with suppress(LookupError, ValueError):
            name = codecs.lookup(declared).name
            # Files that claim Latin-1 are cp1252 in practice.
            if name not in ("ascii", "iso8859-1") and not name.startswith("utf"):
                return data.decode(declared)
    # Detectors need more than a short text gives them, so the commonest case is tried first.
    western = data.decode("latin-1").translate(_CP1252)
    sample = western[:_SAMPLE]
    if len(_NOT_WESTERN.findall(sample)) * 20 <= len(_NON_ASCII.findall(sample)):
        return western

    from charset_normalizer import from_bytes

    if best := from_bytes(data, cp_isolation=list(_LEGACY), preemptive_behaviour=False).best():
        return str(best)
    raise InvalidInputError("binary data, or text in an unknown encoding; save it as UTF-8")


def _binary() -> InvalidInputError:
    return InvalidInputError("binary data, not text; check that the suffix matches the format")
