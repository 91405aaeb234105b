"""CSV and TSV, as one table."""

from selfrag.retrieval.formats.blocks import Builder, Parsed, one_line
from selfrag.retrieval.formats.limits import check_table_size, check_text_length
from selfrag.retrieval.formats.tables import Cell, write_table
from selfrag.text.delimited import read_records
from selfrag.text.encoding import decode


def parse(data: bytes) -> Parsed:
    text = decode(data)
    check_text_length(len(text))
    rows, cells = [], 0
    for values in read_records(text):
        cells += len(values)
        check_table_size(len(values), cells)
        rows.append([Cell(one_line(value)) for value in values])
    # A sheet's table need not start in its first column.
    margin = min((i for row in rows for i, cell in enumerate(row) if cell.text), default=0)
    builder = Builder()
    write_table(builder, [row[margin:] for row in rows], expect_header=True)
    return builder.build()
