"""PDF files. A small one can expand without bound inside pdfium, so a child process reads it under limits."""

import json
import subprocess
import sys
import threading

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.blocks import Builder, Parsed
from selfrag.retrieval.formats.limits import MAX_PDF_MEMORY_BYTES, MAX_PDF_SECONDS, MIB
from selfrag.retrieval.formats.reflow import Line, write_pages

# Only one child runs at a time, so the memory limit bounds the whole service's PDF reading.
_READING = threading.Lock()


def parse(data: bytes) -> Parsed:
    # -P keeps the working folder off the child's import path.
    command = [sys.executable, "-P", "-m", f"{__package__}.pdf_lines"]
    with _READING:
        # The child gets its own session, so that a signal that drains the service does not kill it.
        child = subprocess.run(command, input=data, capture_output=True, start_new_session=True, check=False)
    if child.returncode:
        raise InvalidInputError(
            f"the PDF is damaged, or reading it goes past the limit of {MAX_PDF_MEMORY_BYTES // MIB:,} MiB "
            f"or {MAX_PDF_SECONDS} seconds; split it"
        )
    read = json.loads(child.stdout)
    if "error" in read:
        raise InvalidInputError(read["error"])
    if not any(read["pages"]):
        raise InvalidInputError("the PDF holds only images or blank pages, and no text; run OCR on it first")
    builder = Builder()
    write_pages(builder, [[Line(**line) for line in page] for page in read["pages"]])
    return builder.build(read["title"])
