"""Small files that expand hugely, and do not say so. tests/retrieval has the files that do."""

import io
import struct
import sys
import tracemalloc
import zlib
from importlib import import_module
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest

from selfrag import InvalidInputError
from selfrag.retrieval.formats import parse_file, parse_isolated
from selfrag.retrieval.formats.limits import MIB
from tests.retrieval.test_formats_pdf import lines, pdf


@pytest.mark.parametrize("method", [ZIP_DEFLATED, ZIP_BZIP2])
def test_a_docx_that_understates_its_size_is_refused_without_being_unpacked(method):
    size, buffer = 40 * MIB, io.BytesIO()
    with ZipFile(buffer, "w", method) as archive:
        archive.writestr("word/document.xml", b" " * size)
    data = buffer.getvalue().replace(struct.pack("<I", size), struct.pack("<I", 100))
    import_module("selfrag.retrieval.formats.docx")  # So that its import is not counted.
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInputError, match="corrupt DOCX"):
            parse_file("a.docx", data)
        assert tracemalloc.get_traced_memory()[1] < 4 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
async def test_a_pdf_whose_page_expands_hugely_is_refused_and_the_next_one_is_read():
    page = zlib.compress(lines("Text.").encode() + b"0 0 1 1 re f\n" * 12_000_000)
    blank = "x" * len(page)
    data = pdf(blank).replace(blank.encode(), page).replace(b"<</Length", b"<</Filter/FlateDecode/Length")
    assert len(data) < MIB
    with pytest.raises(InvalidInputError, match="past the limit of 2,048 MiB"):
        await parse_isolated("a.pdf", data)
    assert (await parse_isolated("b.pdf", pdf(lines("Text.")))).text == "Text."
