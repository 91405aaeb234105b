"""Choosing a parser by a file's suffix."""

from collections.abc import Callable
from pathlib import PurePath

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats import delimited, pdf, text
from selfrag.retrieval.formats.blocks import Parsed, one_line
from selfrag.retrieval.formats.limits import MAX_FILE_BYTES, MIB


# These parsers are imported on first use, because their libraries are slow to load.
def _parse_markdown(data: bytes) -> Parsed:
    from selfrag.retrieval.formats import markdown

    return markdown.parse(data)


def _parse_html(data: bytes) -> Parsed:
    from selfrag.retrieval.formats import html

    return html.parse(data)


def _parse_docx(data: bytes) -> Parsed:
    from selfrag.retrieval.formats import docx

    return docx.parse(data)


_PARSERS: dict[str, Callable[[bytes], Parsed]] = {
    **dict.fromkeys((".txt", ".text", ".rst", ".log"), text.parse),
    **dict.fromkeys((".md", ".markdown"), _parse_markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _parse_html),
    **dict.fromkeys((".csv", ".tsv"), delimited.parse),
    ".pdf": pdf.parse,
    ".docx": _parse_docx,
}

SUFFIXES = frozenset(_PARSERS)


def parse_file(name: str, data: bytes) -> Parsed:
    """Parse a file's bytes. Safe to call from several threads.

    Bad input raises InvalidInputError, whose message gives the cause and leaves out the name.
    """
    suffix = PurePath(name).suffix.lower()
    if suffix not in SUFFIXES:
        raise InvalidInputError(f"unsupported suffix {suffix!r}; use one of {' '.join(sorted(SUFFIXES))}")
    if not data:
        raise InvalidInputError("the file is empty")
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInputError(f"the file is over the limit of {MAX_FILE_BYTES // MIB} MiB; split it")
    try:
        parsed = _PARSERS[suffix](data)
    except InvalidInputError:
        raise
    except RecursionError as error:
        raise InvalidInputError("the content is nested too deeply") from error
    except Exception as error:
        # The libraries raise whatever a damaged file happens to provoke, from KeyError to zlib.error.
        cause = one_line(f"{type(error).__name__}: {error}")[:120]
        raise InvalidInputError(f"corrupt {suffix[1:].upper()} file ({cause})") from error
    if not parsed.blocks:
        raise InvalidInputError("the file is empty: it holds no readable text")
    return parsed
