"""Reads the records of CSV and TSV, as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from selfrag.errors import InvalidInputError
from selfrag.limits import MESSAGE_BYTES

# In order of preference on a tie: a comma is the likeliest to be part of a value.
DELIMITERS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)

# This limit applies to the whole process, so it is raised but never lowered.
csv.field_size_limit(max(csv.field_size_limit(), MESSAGE_BYTES))


def read_records(text: str, delimiter: str = "") -> Iterator[list[str]]:
    """Yield each record's values. With no `delimiter`, it is the one that splits the rows most evenly."""
    if hint := _EXCEL_HINT.match(text):
        delimiter, text = hint[1], text[hint.end() :]
    elif not delimiter:
        delimiter = max(DELIMITERS, key=lambda candidate: _regularity(text[:100_000], candidate))
        if not _regularity(text[:100_000], delimiter):
            delimiter = "\0"  # One column. Decoded text never holds this character.
    return _records(text, delimiter)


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

    csv.Sniffer misreads files with title rows or decimal commas, and CleverCSV splits one-column files.
    """
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
        widths.update(len(row) for row in islice(rows, 200) if any(row))
    agreeing = max((count for width, count in widths.items() if width > 1), default=0)
    return agreeing if (widths.total() - widths[1]) * 3 >= widths.total() else 0
