"""An HTML table as a grid of cells, with merged cells spread over what they cover."""

import re
from collections.abc import Callable

from lxml import etree

from selfrag.retrieval.formats.html_elements import Element, all_text, integer, is_only, is_skipped
from selfrag.retrieval.formats.limits import check_table_size, check_text_length
from selfrag.retrieval.formats.tables import Cell

PACKED_ROWS = "data-selfrag-rows"
"""An attribute that holds a table's rows as markup, one a line. It takes far less memory than their tree."""

_MAX_LABEL_CHARACTERS = 60
_SPACE = re.compile(r"\s+")


def _rows(table: Element) -> list[Element]:
    paths = ("thead/tr", "tr", "tbody/tr", "tfoot/tr")
    rows = {row for path in paths for row in table.findall(path)}
    return [row for row in table.iter("tr") if row in rows]


def is_layout(table: Element) -> bool:
    """Whether to read the table as ordinary blocks: it arranges a page, or it is not a proper grid."""
    if PACKED_ROWS in table.attrib:
        return False
    rows = _rows(table)
    count = inside = 0
    has_header = False
    for cell in (cell for row in rows for cell in row.iterchildren("td", "th")):
        count, inside, has_header = count + 1, inside + _length(cell), has_header or cell.tag == "th"
    if table.get("role") == "presentation" or count < 2:
        return True
    if inside + sum(map(_length, table.findall("caption"))) < _length(table):
        return True  # libxml2 leaves misplaced content where it stands, outside the cells.
    if has_header:
        return False
    if _holds(table, "h1", "h2", "h3"):
        return True
    return _holds(table, "table") and not any(map(_could_name_columns, rows[:-1][:2]))


def _length(element: Element) -> int:
    return len(_SPACE.sub("", all_text(element)))


def _holds(element: Element, *tags: str) -> bool:
    return next(element.iterdescendants(*tags), None) is not None


def _could_name_columns(row: Element) -> bool:
    """Whether a row is a few short labels, where a page's layout would have links, pictures or prose."""
    lengths = [_length(cell) for cell in row.iterchildren("td")]
    is_plain = not _holds(row, "table", "img") and row.find(".//a[@href]") is None
    return is_plain and sum(map(bool, lengths)) > 1 and max(lengths) <= _MAX_LABEL_CHARACTERS


def read_grid(table: Element, text_of: Callable[[Element], str]) -> list[list[Cell]]:
    if not (packed := table.get(PACKED_ROWS)):
        return _read_rows(table, text_of)
    grid, cells = [], 0
    parser = etree.HTMLParser(remove_comments=True, remove_pis=True)
    for line in packed.split("\n"):
        for row in _read_rows(next(etree.fromstring(f"<table>{line}", parser).iter("table")), text_of):
            check_table_size(len(row), cells := cells + len(row))
            grid.append(row)
    return grid


def _read_rows(table: Element, text_of: Callable[[Element], str]) -> list[list[Cell]]:
    grid: list[list[Cell]] = []
    above: dict[int, tuple[Cell, int]] = {}  # By column: a cell that spans down, and its last row.
    cells = characters = 0
    rows = [row for row in _rows(table) if not is_skipped(row)]
    for index, element in enumerate(rows):
        above = {column: span for column, span in above.items() if span[1] >= index}
        row = {column: cell for column, (cell, _) in above.items()}
        column = 0
        for source in element.iterchildren("td", "th"):
            cell = Cell("" if is_skipped(source) else text_of(source), _is_header(source))
            characters += len(cell.text)
            check_text_length(characters)
            while column in row:
                column += 1
            end = column + max(1, integer(source, "colspan", 1))
            check_table_size(end, cells)
            last_row = index + (integer(source, "rowspan", 1) or len(rows)) - 1
            for covered in range(column, end):
                row[covered], above[covered] = cell, (cell, last_row)
            column = end
        grid.append([row.get(at) or Cell("") for at in range(max(row, default=-1) + 1)])
        cells += len(grid[-1])
        check_table_size(len(grid[-1]), cells)
    return grid


def _is_header(cell: Element) -> bool:
    if cell.tag == "th" or next(cell.iterancestors("thead", "table")).tag == "thead":
        return True
    return len(cell) > 0 and (is_only(cell, ".//strong") or is_only(cell, ".//b"))
