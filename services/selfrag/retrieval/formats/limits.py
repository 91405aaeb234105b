"""The sizes past which a file is refused."""

from selfrag.errors import InvalidInputError

MIB = 1024 * 1024

MAX_FILE_BYTES = 32 * MIB
MAX_TEXT_CHARACTERS = 10_000_000
MAX_PDF_PAGES = 2_000
MAX_OFFICE_EXPANDED_BYTES = 256 * MIB
MAX_OFFICE_XML_BYTES = 128 * MIB  # Images are never unpacked.
MAX_MAIL_DEPTH = 5
MAX_HTML_DEPTH = 200
MAX_MARKDOWN_DEPTH = 60
MAX_TABLE_COLUMNS = 1_000
MAX_TABLE_CELLS = 2_000_000

MAX_PARSE_MEMORY_BYTES = 2048 * MIB
# Both are processor time, so that a busy machine refuses no more files than an idle one.
MAX_PARSE_SECONDS = 300
MAX_OCR_PARSE_SECONDS = 1_800
OUT_OF_MEMORY_STATUS = 12  # How a parser's process says that it reached the cap.


def check_text_length(characters: int) -> None:
    if characters > MAX_TEXT_CHARACTERS:
        raise InvalidInputError(
            f"the text is over the limit of {MAX_TEXT_CHARACTERS:,} characters; split the document"
        )


def check_table_size(columns: int, cells: int) -> None:
    if columns > MAX_TABLE_COLUMNS:
        raise InvalidInputError(f"a table is over the limit of {MAX_TABLE_COLUMNS:,} columns")
    if cells > MAX_TABLE_CELLS:
        raise InvalidInputError(f"a table is over the limit of {MAX_TABLE_CELLS:,} cells; split it")
