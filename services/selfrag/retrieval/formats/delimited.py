"""CSV and TSV, as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from selfrag.core.errors import InvalidInputError
from selfrag.retrieval.formats.blocks import Builder, Parsed, one_line
from selfrag.retrieval.formats.encoding import decode
from selfrag.retrieval.formats.limits import MAX_TEXT_CHARACTERS, check_table_size, check_text_length
from selfrag.retrieval.formats.tables import Cell, write_table

# In order of preference on a tie: a comma is the likeliest to be part of a value.
_DELIMITERS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)

# The limit is one for the whole process, so it is only ever raised.
csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))


def parse(data: bytes) -> Parsed:
    text = decode(data)
    check_text_length(len(text))
    if hint := _EXCEL_HINT.match(text):
        delimiter, text = hint[1], text[hint.end() :]
    else:
        delimiter = max(_DELIMITERS, key=lambda each: _regularity(text[:100_000], each))
        if not _regularity(text[:100_000], delimiter):
            delimiter = "\0"  # One column. Decoded text never holds this character.
    rows, cells = [], 0
    for values in _records(text, delimiter):
        cells += len(values)
        check_table_size(len(values), cells)
        rows.append([Cell(one_line(value)) for value in values])
    # A sheet's table need not start in its first column.
    margin = min((i for row in rows for i, cell in enumerate(row) if cell.text), default=0)
    builder = Builder()
    write_table(builder, [row[margin:] for row in rows], expect_header=True)
    return builder.build()


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = io.StringIO(text)
    position = 0
    for values in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        start, position = position, lines.tell()
        record = text[start:position].rstrip("\n")
        if "\n" in record and record.count('"') % 2:
            if delimiter != "\t":
                line = text.count("\n", 0, start) + 1
                raise InvalidInputError(f"a quote on line {line} is never closed; close it or double it")
            # Tab-separated files are often written with no quoting at all.
            yield from (line.split("\t") for line in record.split("\n"))
        else:
            yield values


def _regularity(sample: str, delimiter: str) -> int:
    """Count the rows that share the commonest width above one, if they are a fair part of all.

    csv.Sniffer is not used because title rows and decimal commas mislead it.
    """
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
        widths.update(len(row) for row in islice(rows, 200) if any(row))
    agreeing = max((count for width, count in widths.items() if width > 1), default=0)
    return agreeing if (widths.total() - widths[1]) * 3 >= widths.total() else 0
