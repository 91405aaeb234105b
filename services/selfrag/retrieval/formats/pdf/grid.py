"""A table as it is printed, and how its printed lines make rows, a header and one table across pages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from selfrag.retrieval.formats.blocks import Builder
from selfrag.retrieval.formats.pdf.lines import Line
from selfrag.retrieval.formats.tables import Cell, write_table

Span = tuple[float, float]

_MAX_HEADER_ROWS = 5
_MAX_LEADING = 1.45  # Between the lines of one cell, in multiples of the font size.
_NUMBER = re.compile(r"\W*\d[\d\W]*[^\W\d]{0,3}\W*")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-–/]\d{2,4})?\W*")


@dataclass(eq=False)
class TextBox:
    """A cell. A merged one appears, as the same object, in every position that it covers."""

    lines: list[Line] = field(default_factory=list)
    text: str = ""

    def add(self, lines: Sequence[Line]) -> None:
        for line in lines:
            is_broken = self.text.endswith("-") and self.text[-2:-1].isalnum()
            self.text += line.text if is_broken or not self.text else " " + line.text
            self.lines.append(line)

    @property
    def is_number(self) -> bool:
        return bool(_NUMBER.fullmatch(self.text))


Row = list[TextBox]


@dataclass(eq=False)
class Table:
    columns: list[Span]
    rows: list[Row]
    pages: list[int] = field(default_factory=list)
    """The page of each row."""

    def boxes(self) -> list[TextBox]:
        return _filled([box for row in self.rows for box in row])


def overlapping(columns: Sequence[Span], left: float, right: float) -> list[int]:
    return [index for index, column in enumerate(columns) if column[0] < right and left < column[1]]


def _filled(row: Row) -> list[TextBox]:
    return [box for box in dict.fromkeys(row) if box.text]


def _is_bold(row: Row) -> bool:
    return all(line.is_bold for box in row for line in box.lines)


def _has_data(row: Row) -> bool:
    return any(box.is_number and not _YEAR.fullmatch(box.text) for box in row[1:])


def merge_wrapped(printed: Sequence[Row]) -> list[Row]:
    """Join each printed line that only goes on with the cells above it to their row."""
    firsts = [_filled(row)[0].lines[0] for row in printed]
    drops = [(above.baseline - below.baseline) / below.size for above, below in pairwise(firsts)]
    # Where rows are set further apart than the lines of a cell, the spacing alone tells them apart.
    wide = [drop for drop in drops[1:] if drop > min(drops) * 1.25]
    is_spaced = len(wide) * 5 >= len(drops) and bool(wide)
    rows = list(printed[:1])
    for row, drop in zip(printed[1:], drops, strict=True):
        pairs = [(above, below) for above, below in zip(rows[-1], row, strict=True) if below.text]
        has_new_number = any(above.text and below.is_number for above, below in pairs)
        is_merged = len(set(row)) < len(row) or len(set(rows[-1])) < len(row)
        is_partial = len(pairs) < len(_filled(rows[-1]))
        goes_on = (
            not row[0].text
            or (row[0].text[0].islower() and (is_partial or not rows[-1][0].text[:1].islower()))
            or (is_spaced and is_partial and drop <= min(drops) * 1.1)
        )
        if goes_on and drop < _MAX_LEADING and not has_new_number and not is_merged:
            for above, below in pairs:
                above.add(below.lines)
        else:
            rows.append(row)
    return rows


def _find_header(rows: Sequence[Row]) -> range:
    """The rows that type or merged cells show to be the header. In other tables `write_table` decides."""
    start = next((index for index, row in enumerate(rows) if len(_filled(row)) > 1 or not row[0].text), 0)
    if start + 1 >= len(rows) or any(box.text.endswith(":") for box in rows[start]):
        return range(0)
    end = start + 1
    while end < min(len(rows) - 1, start + _MAX_HEADER_ROWS) and not _has_data(rows[end]):
        above, row = rows[end - 1], rows[end]
        divides = any(
            a is b and a.text and c is not d
            for (a, b), (c, d) in zip(pairwise(above), pairwise(row), strict=True)
        )
        is_corner = not row[0].text or row[0] is above[0] or not any(r[0].text for r in rows[start:end])
        is_over_data = any(map(_has_data, rows[end + 1 : end + _MAX_HEADER_ROWS]))
        is_bold = (
            _is_bold(above) and _is_bold(row) and not all(map(_is_bold, rows[end : end + _MAX_HEADER_ROWS]))
        )
        if (len(_filled(row)) < 2 and row[0].text) or not (
            divides or is_bold or (is_corner and is_over_data)
        ):
            break
        end += 1
    is_set_off = _is_bold(rows[start]) and not all(map(_is_bold, rows[end : end + 2]))
    is_over_data = len(rows[start]) > 2 and _has_data(rows[end])
    is_header = is_set_off or (not _has_data(rows[start]) and (end > start + 1 or is_over_data))
    return range(start, end) if is_header else range(0)


def continue_table(table: Table, rest: Table) -> bool:
    """Add the rows of `rest`, from the top of the next page, if they go on in the same columns."""
    header = [[box.text for box in _filled(row)] for row in table.rows[: _find_header(table.rows).stop or 1]]
    repeats = 0
    while repeats < len(rest.rows) and [box.text for box in _filled(rest.rows[repeats])] in header:
        repeats += 1
    places = [overlapping(table.columns, left + 2, right - 2) for left, right in rest.columns]
    if len(rest.columns) == len(table.columns) and (
        repeats or all(at in found for at, found in enumerate(places))
    ):
        places = [[index] for index in range(len(places))]
    if any(len(found) != 1 for found in places) or len({found[0] for found in places}) < len(places):
        return False
    # A header of its own starts another table.
    own = _find_header(rest.rows)
    if not repeats and own and (_is_bold(rest.rows[own.start]) or _has_data(table.rows[-1])):
        return False
    for row, page in zip(rest.rows[repeats:], rest.pages[repeats:], strict=True):
        boxes = {found[0]: box for found, box in zip(places, row, strict=True)}
        table.rows.append([boxes.get(index) or TextBox() for index in range(len(table.columns))])
        table.pages.append(page)
    return True


def write_grid(builder: Builder, table: Table) -> None:
    header = _find_header(table.rows)
    named = {box for index in header for box in table.rows[index]}
    cells = {box: Cell(box.text, box in named) for row in table.rows for box in row}
    rows = [[cells[box] for box in row] for row in table.rows]
    for row in table.rows[: header.start]:
        builder.add(" ".join(box.text for box in _filled(row)), page=table.pages[0])
    written = Builder()
    write_table(written, rows[header.start :])
    # A name with no value under it appears in no row, so a blank form would lose its words.
    text = "\n".join(written.texts)
    unused = [box.text for row in table.rows for box in _filled(row) if box.text.rstrip(":") not in text]
    # Each row after the header gives one block, so the last blocks stand on the pages of the last rows.
    pages = table.pages[len(table.pages) - len(written.texts) :]
    builder.add("; ".join(dict.fromkeys(unused)), page=table.pages[0])
    for block, row_text, page in zip(written.build().blocks, written.texts, pages, strict=True):
        builder.add(row_text, block.kind, page)
