"""A table as it is printed, and how its printed lines make rows, a header and one table across pages."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from selfrag.retrieval.formats.blocks import Builder, one_line
from selfrag.retrieval.formats.pdf.lines import Line
from selfrag.retrieval.formats.tables import Cell, write_table

Span = tuple[float, float]
Rule = tuple[float, float, float]
"""A line's position across its direction, and its two ends."""

_MAX_HEADER_ROWS = 5
_MAX_NAME_CHARACTERS = 150
# Distances are in multiples of the font size.
_MAX_LEADING = 1.45  # Between the lines of one cell.
_HALF_LINE = 0.8
_NUMBER = re.compile(r"\W*\d[\d\W]*[^\W\d]{0,3}\W*")
_NIL = re.compile(r"[-–—.…]+|n/?a", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
# Figures that name a column: a year, or a unit such as "$000s".
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-–/]\d{2,4})?\W*|\W*\b000\W?s?\W*")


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


def is_bold(row: Row) -> bool:
    return all(line.is_bold for box in row for line in box.lines)


def is_data(texts: Sequence[str]) -> bool:
    """Whether a good part of a row, after its first cell, is figures."""
    values = [text for text in texts[1:] if text]
    figures = sum(bool(_NUMBER.fullmatch(x) or _NIL.fullmatch(x)) and not _YEAR.fullmatch(x) for x in values)
    return figures > 0 and (figures * 2 >= len(values) or len(values) < 6)


def has_data(row: Row) -> bool:
    return is_data([box.text for box in row])


def merge_wrapped(printed: Sequence[Row], dividers: Sequence[float] = ()) -> list[Row]:
    """Join each printed line that only goes on with the cells above it to their row."""
    firsts = [_filled(row)[0].lines[0] for row in printed]
    drops = [(above.baseline - below.baseline) / below.size for above, below in pairwise(firsts)]
    # Where rows are set further apart than the lines of a cell, the spacing alone tells them apart.
    wide = sum(drop > max(min(drops), 1) * 1.25 for drop in drops[1:])
    is_spaced = wide > 1 and wide * 5 >= len(drops)
    divided = [any(b.centre[1] < y < a.centre[1] for y in dividers) for a, b in pairwise(firsts)]
    is_ruled = sum(divided[1:]) > 1 and sum(divided) * 4 >= len(divided)
    rows = list(printed[:1])
    steps = zip(printed[1:], divided, pairwise([*drops, math.inf]), strict=True)
    for row, is_divided, (drop, next_drop) in steps:
        pairs = [(rows[-1][row.index(below)], below) for below in _filled(row)]
        has_new_number = any(above.text and below.is_number for above, below in pairs)
        is_merged = any(rows[-1].count(above) != row.count(below) for above, below in pairs)
        is_partial = len(pairs) < len(_filled(rows[-1]))
        awaits_label = len(rows) > 1 and not rows[-1][0].text
        # A cell that is centred on its row starts half a line above the others.
        leads_next = next_drop < _HALF_LINE <= drop
        goes_on = (
            drop < _HALF_LINE
            or not row[0].text
            or (is_ruled and not (rows[-1][0].text and has_data(row)))
            or (row[0].text[0].islower() and (is_partial or not rows[-1][0].text[:1].islower()))
            or (is_spaced and (is_partial or awaits_label) and drop <= max(min(drops), 1) * 1.25)
        )
        if goes_on and drop < _MAX_LEADING and not (has_new_number or is_merged or leads_next or is_divided):
            for above, below in pairs:
                above.add(below.lines)
        else:
            rows.append(row)
    return rows


def find_header(rows: Sequence[Row]) -> range:
    """The rows that their type, merged cells or the figures below show to be the header.

    If there are none, `write_table` judges the first row by its words.
    """
    start = next((index for index, row in enumerate(rows) if not _is_title(row, rows[index + 1 :])), 0)
    first = rows[start]
    if start + 1 == len(rows) or any(len(box.text) > _MAX_NAME_CHARACTERS for box in first):
        return range(0)
    # Figures name the columns only in a row that is like no other.
    others = rows[start + 1 :]
    has_corner = not first[0].text and len(first) > 2 and all(row[0].text for row in others)
    is_only_bold = is_bold(first) and not any(map(is_bold, others[:-1]))
    if has_data(first) and not (has_corner or is_only_bold or _divides(first[1:], others[0][1:])):
        return range(0)
    end = start + 1
    while end < min(len(rows) - 1, start + _MAX_HEADER_ROWS) and _goes_on_naming(rows[start:end], rows[end:]):
        end += 1
    is_set_off = is_bold(first) and not all(map(is_bold, rows[end : end + 3]))
    is_over_data = len(first) > 2 and any(map(has_data, rows[end : end + 3]))
    return range(start, end) if is_set_off or is_over_data or end > start + 1 else range(0)


def _is_title(row: Row, below: Sequence[Row]) -> bool:
    if not row[0].text or (below and below[0][0] is row[0]):
        return False
    return len(_filled(row)) == 1 or (len(row) > 4 and row[1] is row[-1] and bool(below and below[0][0].text))


def _divides(above: Row, row: Row) -> bool:
    """Whether a row has several cells under one merged cell."""
    neighbours = zip(pairwise(above), pairwise(row), strict=True)
    return any(a is b and a.text and c is not d for (a, b), (c, d) in neighbours)


def _goes_on_naming(header: Sequence[Row], rest: Sequence[Row]) -> bool:
    """Whether the first of `rest` belongs to the header."""
    above, row = header[-1], rest[0]
    has_no_label = not row[0].text or row[0] is above[0]
    if not has_no_label and len(_filled(row)) < 2:
        return False
    divides = _divides(above, row)
    if has_data(row):
        # Columns can be named by figures, such as ages, under one name for them all.
        is_gapped = len(_filled(above)) * 2 <= len(_filled(row))
        return (has_no_label and divides) or (is_gapped and not above[0].text and len(header) == 1)
    are_bold = is_bold(above) and is_bold(row) and not all(map(is_bold, rest[:_MAX_HEADER_ROWS]))
    is_over_data = any(map(has_data, rest[1:_MAX_HEADER_ROWS]))
    # The first column may be named on the header's last line. Digits beside that name show a row of values.
    has_digits = any(_DIGIT.search(_YEAR.sub("", box.text)) for box in row[1:])
    is_corner = has_no_label or not ((has_digits and not divides) or any(named[0].text for named in header))
    return are_bold or (is_corner and (divides or is_over_data))


def continue_table(table: Table, rest: Table) -> bool:
    """Add the rows of `rest`, from the top of the next page, if they go on in the same columns."""
    header = [[box.text for box in _filled(row)] for row in table.rows[: find_header(table.rows).stop or 1]]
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
    own = find_header(rest.rows)
    if not repeats and own and (is_bold(rest.rows[own.start]) or has_data(table.rows[-1])):
        return False
    for row, page in zip(rest.rows[repeats:], rest.pages[repeats:], strict=True):
        boxes = {found[0]: box for found, box in zip(places, row, strict=True)}
        table.rows.append([boxes.get(index) or TextBox() for index in range(len(table.columns))])
        table.pages.append(page)
    return True


def _is_labelled(row: Row) -> bool:
    """Whether a row names its own values, as in a form, and so needs no header."""
    first = _filled(row)[0]
    return first.text.endswith(":") or first.lines[0].is_field


def write_grid(builder: Builder, table: Table) -> None:
    if sum(map(_is_labelled, table.rows)) * 2 > len(table.rows):
        for row, page in zip(table.rows, table.pages, strict=True):
            builder.add("; ".join(box.text for box in _filled(row)).replace(":; ", ": "), "row", page)
        return
    header = find_header(table.rows)
    named = {box for index in header for box in table.rows[index]}
    cells = {box: Cell(box.text, box in named) for row in table.rows for box in row}
    rows = [[cells[box] for box in row] for row in table.rows]
    for row in table.rows[: header.start]:
        builder.add(" ".join(box.text for box in _filled(row)), page=table.pages[0])
    written = Builder()
    write_table(written, rows[header.start :])
    # A name with no value under it appears in no row, so a blank form would lose its words.
    text = "\n".join(written.texts)
    top = table.rows[header.start : header.start + _MAX_HEADER_ROWS * 2]
    unused = [box.text for row in top for box in _filled(row) if one_line(box.text).rstrip(":") not in text]
    # Each row after the header gives one block, so the last blocks stand on the pages of the last rows.
    pages = table.pages[len(table.pages) - len(written.texts) :]
    builder.add("; ".join(dict.fromkeys(unused)), page=table.pages[0])
    for block, row_text, page in zip(written.build().blocks, written.texts, pages, strict=True):
        builder.add(row_text, block.kind, page)
