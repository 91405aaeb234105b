"""Small files that expand hugely, and do not say so. tests/retrieval has the files that do."""

import io
import struct
import tracemalloc
from importlib import import_module
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest

from selfrag import InvalidInputError
from selfrag.retrieval.formats import parse_file
from selfrag.retrieval.formats.limits import MIB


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
