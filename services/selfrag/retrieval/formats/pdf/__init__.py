"""PDF files, which hold only marks on a page. Tables, columns and paragraphs are rebuilt from positions."""

from selfrag.retrieval.formats.blocks import Parsed


def parse(data: bytes) -> Parsed:
    # pdfium is imported on first use, because it is slow to load.
    from selfrag.retrieval.formats.pdf.document import read_document

    return read_document(data)
