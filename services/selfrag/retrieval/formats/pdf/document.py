"""Reading a PDF page by page, and naming what could not be read."""

import re
import threading
from contextlib import closing

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.blocks import Builder, Parsed
from selfrag.retrieval.formats.limits import MAX_PDF_PAGES, check_text_length
from selfrag.retrieval.formats.pdf.columns import read_in_order
from selfrag.retrieval.formats.pdf.drawings import read_drawings
from selfrag.retrieval.formats.pdf.fields import place_fields, read_fields
from selfrag.retrieval.formats.pdf.footnotes import name_marks
from selfrag.retrieval.formats.pdf.lines import Box, Line, phrases, rows, turn
from selfrag.retrieval.formats.pdf.margins import Page, drop_running_lines
from selfrag.retrieval.formats.pdf.reflow import write_pages
from selfrag.retrieval.formats.pdf.ruled import level_rules, take_ruled_tables
from selfrag.retrieval.formats.pdf.words import read_words

# pdfium is not safe to call from two threads.
_READING = threading.Lock()

# Shares of the page's area. A smaller picture is taken for a logo or an illustration.
_MIN_PICTURE, _LARGE_PICTURE, _WHOLE_PAGE = 0.08, 0.25, 0.6
_MAX_STAMP_CHARACTERS = 300  # Typed over a scan, as by a signing service or a court.
_MIN_OUTLINE_SEGMENTS = 200
# What a font gives when it does not say which letters its shapes are.
_UNMAPPED = re.compile(r"[\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
# Symbols such as bullets are often private characters, which lose no text.
_LOST = re.compile(r"[\x00-\x1f\ufffd]")
_MAX_LOST_CHARACTERS = 5


def read_document(data: bytes) -> Parsed:
    builder = Builder()
    with _READING, closing(_open(data)) as document:
        if len(document) > MAX_PDF_PAGES:
            raise InvalidInputError(
                f"the PDF has {len(document):,} pages, over the limit of {MAX_PDF_PAGES:,}; split it"
            )
        title = document.get_metadata_value("Title")
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            builder.warnings.append("The form could not be read: it is an XFA form; print it to a PDF.")
        document.init_forms()
        for index in range(document.count_attachments()):
            name = document.get_attachment(index).get_name()
            builder.warnings.append(f"The attachment {name!r} was not read: ingest it as a file of its own.")
        pages, characters = [], 0
        for index in range(len(document)):
            try:
                with closing(document[index]) as page, closing(page.get_textpage()) as text:
                    characters += text.count_chars()
                    check_text_length(characters)
                    pages.append(_read_page(page, text, index + 1, builder))
            except pdfium.PdfiumError:
                builder.warnings.append(f"Page {index + 1} could not be read: it is damaged.")
    drop_running_lines(pages)
    write_pages(builder, {page.number: name_marks(read_in_order(page)) for page in pages})
    if not builder.texts:
        reason = builder.warnings[0] if builder.warnings else "Its pages are blank."
        raise InvalidInputError(f"the PDF holds no readable text. {reason}")
    return builder.build(title)


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InvalidInputError(
                "the PDF is password-protected; save a copy without the password"
            ) from error
        raise InvalidInputError("corrupt PDF file: it is cut short or is not a PDF") from error


def _read_page(page: pdfium.PdfPage, text_page: pdfium.PdfTextPage, number: int, builder: Builder) -> Page:
    text = read_words(text_page)
    quarters = text.quarters if text.words else page.get_rotation() // 90
    box, drawings = turn(page.get_bbox(), quarters), read_drawings(page, quarters)
    lines, turned = phrases(text.words), text.turned
    typed = "".join(word.text for word in text.words)
    is_garbled = len(_UNMAPPED.findall(typed)) * 5 > len(typed)
    if not is_garbled and (lost := len(_LOST.findall(typed))) > _MAX_LOST_CHARACTERS:
        builder.warnings.append(
            f"Page {number} could not be read in full: a font does not say what {lost} of its characters are."
        )
    if is_garbled or (not lines and (drawings.images or drawings.segments >= _MIN_OUTLINE_SEGMENTS)):
        lines = _recognise(page, quarters, [], number, builder)
        turned = []
    elif drawings.images and drawings.hidden_texts * 2 > drawings.texts:
        builder.ocr_pages.add(number)  # The scanner's own OCR lies, unseen, over the picture.
    elif pictures := _bare_pictures(drawings.images, lines, box):
        from selfrag.retrieval.formats.pdf.pictures import looks_printed

        share = sum(map(_area, pictures)) / _area(box)
        if looks_printed(page, quarters, pictures, is_whole=share > _WHOLE_PAGE):
            lines += _recognise(page, quarters, lines + turned, number, builder)
        elif share > _LARGE_PICTURE:
            builder.warnings.append(f"A picture on page {number} was not read: it does not look like text.")
    if fields := list(read_fields(page, quarters)):
        lines = [line for row in rows(lines) for line in row]
        place_fields(fields, lines)
    tables = take_ruled_tables(drawings.rules, lines, turned)
    return Page(number, box, rows(lines), tables, turned, level_rules(drawings.rules + drawings.shade_edges))


def _bare_pictures(images: list[Box], lines: list[Line], page: Box) -> list[Box]:
    """The pictures that are large enough to be scans, and are not the background of typed text."""
    large = [box for box in images if _area(box) > _area(page) * _MIN_PICTURE]
    # Some scanners store a page as many strips.
    if not large and sum(map(_area, images)) > _area(page) * _WHOLE_PAGE:
        large = [page]
    return [
        box for box in large if sum(len(x.text) for x in lines if x.is_inside(box)) <= _MAX_STAMP_CHARACTERS
    ]


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _recognise(
    page: pdfium.PdfPage, quarters: int, typed: list[Line], number: int, builder: Builder
) -> list[Line]:
    """Recognise what is printed on the page but is not among its typed lines."""
    # OCR's libraries are slow to load and take much memory, so only a page that needs them loads them.
    from selfrag.retrieval.formats.pdf.ocr import recognise

    found = recognise(page, quarters, typed)
    if found.lines:
        builder.ocr_pages.add(number)
    if found.illegible:
        builder.warnings.append(
            f"Page {number} could not be read in full: OCR could not make out {found.illegible} of its lines."
        )
    elif not found.lines and not typed:
        builder.warnings.append(f"Page {number} could not be read: OCR found no text in its picture.")
    return found.lines
