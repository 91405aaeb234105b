"""Choosing a parser by a file's suffix."""

from importlib import import_module
from pathlib import PurePath

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.blocks import Parsed, one_line
from selfrag.retrieval.formats.limits import MAX_FILE_BYTES, MIB

# Each module is imported on first use, because its libraries are slow to load.
_MODULES = {
    **dict.fromkeys((".txt", ".text", ".rst", ".log"), "text"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    ".pdf": "pdf",
    ".docx": "docx",
    ".pptx": "pptx",
    ".eml": "mail",
    ".msg": "outlook",
}

SUFFIXES = frozenset(_MODULES)
_XML_OUT_OF_MEMORY = 2  # libxml2 reports this as a syntax error.


def parse_file(name: str, data: bytes) -> Parsed:
    """Parse a file's bytes in this process, with no cap on memory or time.

    Bad input raises InvalidInputError, whose message gives the cause and leaves out the name.
    """
    suffix = PurePath(name).suffix.lower()
    if suffix not in SUFFIXES:
        raise InvalidInputError(f"unsupported suffix {suffix!r}; use one of {' '.join(sorted(SUFFIXES))}")
    if not data:
        raise InvalidInputError("the file is empty")
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInputError(f"the file is over the limit of {MAX_FILE_BYTES // MIB} MiB; split it")
    parser = import_module(f"{__package__}.{_MODULES[suffix]}")
    try:
        parsed: Parsed = parser.parse(data)
    except (InvalidInputError, MemoryError):
        raise
    except RecursionError as error:
        raise InvalidInputError("the content is nested too deeply") from error
    except Exception as error:
        if isinstance(error, SyntaxError) and getattr(error, "code", None) == _XML_OUT_OF_MEMORY:
            raise MemoryError from error
        # The libraries raise whatever a damaged file happens to provoke, from KeyError to zlib.error.
        cause = one_line(f"{type(error).__name__}: {error}")[:120]
        raise InvalidInputError(f"corrupt {suffix[1:].upper()} file ({cause})") from error
    if not parsed.blocks:
        raise InvalidInputError("the file is empty: it holds no readable text")
    return parsed
