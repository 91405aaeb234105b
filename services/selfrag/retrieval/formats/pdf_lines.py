"""Reading a PDF's lines, and where they stand, with pdfium.

Runs as a child process of `pdf.parse`: the file comes on standard input, and JSON goes to standard output.
"""

import ctypes
import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.limits import (
    MAX_PDF_MEMORY_BYTES,
    MAX_PDF_PAGES,
    MAX_PDF_SECONDS,
    check_text_length,
)
from selfrag.retrieval.formats.reflow import Line

# pdfium puts one of these marks in place of a hyphen that ends a line, and of the line break.
_HYPHEN_MARKS = "\x02\ufffe"
_LINE = re.compile(rf"[^\s{_HYPHEN_MARKS}][^\r\n{_HYPHEN_MARKS}]*[{_HYPHEN_MARKS}]?")
_REPLACEMENTS = str.maketrans(
    {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\uf0b7": "•", "\uf0a7": "•"}
    | dict.fromkeys(_HYPHEN_MARKS, "-")
)


def _read(data: bytes) -> dict[str, Any]:
    with closing(_open(data)) as document:
        if len(document) > MAX_PDF_PAGES:
            raise InvalidInputError(
                f"the PDF has {len(document):,} pages, over the limit of {MAX_PDF_PAGES:,}; split it"
            )
        title = document.get_metadata_value("Title")
        pages, characters = [], 0
        for index in range(len(document)):
            with closing(document[index]) as page, closing(page.get_textpage()) as text_page:
                characters += text_page.count_chars()
                check_text_length(characters)
                pages.append([vars(line) for line in _lines(text_page)])
    return {"title": title, "pages": pages}


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InvalidInputError(
                "the PDF is password-protected; save a copy without the password"
            ) from error
        raise InvalidInputError("corrupt PDF file: it is cut short or is not a PDF") from error


def _lines(page: pdfium.PdfTextPage) -> Iterator[Line]:
    text = page.get_text_range()
    position = units = 0  # pdfium counts in UTF-16 units.
    for found in _LINE.finditer(text):
        line = found[0].rstrip()
        units += _units(text[position : found.start()])
        position = found.start()
        first, middle, last = (
            min(max(raw.FPDFText_GetCharIndexFromTextIndex(page, units + offset), 0), page.count_chars() - 1)
            for offset in (0, _units(line) // 2, _units(line) - 1)
        )
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(page, first, x, y)
        # The median ignores a drop cap at one end or a footnote mark at the other.
        size = sorted(_font_size(page, index) for index in (first, middle, last))[1]
        is_bold = all(_is_bold(page, index) for index in (first, last))
        yield Line(line.translate(_REPLACEMENTS), x.value, page.get_charbox(last)[2], y.value, size, is_bold)


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _is_bold(page: pdfium.PdfTextPage, index: int) -> bool:
    # The name is a better guide than the weight, which many fonts leave out. TeX's bold is "BX".
    name = ctypes.create_string_buffer(256)
    raw.FPDFText_GetFontInfo(page, index, name, len(name), None)
    return b"bold" in name.value.lower() or b"CMBX" in name.value


def _font_size(page: pdfium.PdfTextPage, index: int) -> float:
    # Many writers set the font at size 1 and scale it with the text matrix.
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(page, index, matrix)
    size: float = abs(raw.FPDFText_GetFontSize(page, index)) * math.hypot(matrix.c, matrix.d)
    return round(size * 2) / 2 or 1.0


def _limit_resources() -> None:
    """Limit memory and CPU time where the system allows it. Forbid core files: they would hold the text."""
    with suppress(ImportError):
        from resource import RLIMIT_CORE, RLIMIT_CPU, RLIMIT_DATA, setrlimit

        limits = {RLIMIT_CORE: 0, RLIMIT_CPU: MAX_PDF_SECONDS, RLIMIT_DATA: MAX_PDF_MEMORY_BYTES}
        for kind, limit in limits.items():
            with suppress(OSError, ValueError):
                setrlimit(kind, (limit, limit))


if __name__ == "__main__":
    _limit_resources()
    try:
        print(json.dumps(_read(sys.stdin.buffer.read())))
    except InvalidInputError as refusal:
        print(json.dumps({"error": str(refusal)}))
    except pdfium.PdfiumError as failure:
        print(json.dumps({"error": f"corrupt PDF file ({failure})"}))
