"""Finds the tables on a sheet, which may hold several with titles and notes around them."""

import re
from collections.abc import Iterator
from itertools import pairwise

from selfrag.retrieval.formats.blocks import Builder
from selfrag.retrieval.formats.limits import check_table_size
from selfrag.retrieval.formats.tables import Cell, write_table

Sheet = dict[int, dict[int, Cell]]
"""The cells that hold something, by row and then by column."""

_MAX_ROWS_ABOVE_HEADER = 10
_NO_FIGURE = {"-", "–", "—", "n/a", "na", "none", "free", "tbc", "tbd"}
_FIGURE = re.compile(r"\W*(?!(?:19|20)\d\d$)\d[\d\W]*")


def write_sheet(builder: Builder, sheet: Sheet) -> None:
    for band in _stacked(sheet):
        parts = list(_side_by_side(band))
        for table in [table for part in parts for table in _stacked(part)] if len(parts) > 1 else parts:
            _write_table(builder, table)


def _write_table(builder: Builder, table: Sheet) -> None:
    columns = sorted(_columns(table))
    check_table_size(len(columns), len(columns) * len(table))
    rows = [[cells.get(column) or Cell("") for column in columns] for cells in table.values()]
    if len(columns) == 1 and not rows[0][0].is_header:  # These are lines of prose.
        for (cell,) in rows:
            builder.add(cell.text)
        return
    # Two columns are as often labels and values, unless the second holds figures.
    has_names = len(columns) > 2 or _figures([row[-1] for row in rows]) * 3 >= len(rows)
    header = _find_header(rows) if has_names else None
    if header is None:
        write_table(builder, rows, expect_header=len(columns) == 2 and _has_header(table))
        return
    for row in rows[: header.start]:
        write_table(builder, [row])
    # Bold says little on a sheet, where titles, totals and row labels all have it.
    names = _marked(rows[header], is_header=True)
    first = _marked(rows[header.stop : header.stop + 1], is_header=False)
    write_table(builder, names + first + rows[header.stop + 1 :])


def _find_header(rows: list[list[Cell]]) -> slice | None:
    """Find the first row that fills most columns, with the group labels above it and the units below."""
    widths = [_width(row) for row in rows[: 5 * _MAX_ROWS_ABOVE_HEADER]]
    candidates = range(min(len(rows) - 1, _MAX_ROWS_ABOVE_HEADER))
    start = next((at for at in candidates if widths[at] * 3 > max(widths) * 2), None)
    if start is None:
        return None
    stop, names = start + 1, rows[start]
    if _figures(names) and names[0].text and not _is_bold(names):
        return None
    while stop < len(rows) - 1 and _is_under(rows[stop], names, rows[stop + 1]):
        stop += 1
    above = rows[start - 1]
    is_merged = any(left is right for left, right in pairwise(above[1:])) and above[0] is not above[1]
    if start and (is_merged or (widths[start - 1] and not above[0].text)):
        start -= 1
    top = rows[start]
    if stop - start > 1 and len(set(top)) == len(top):
        # A group's label is often typed over its first column alone, with no merge.
        for at in range(2, len(top)):
            if not top[at].text and rows[start + 1][at - 1].text and rows[start + 1][at].text:
                top[at] = top[at - 1]
    return slice(start, stop)


def _width(row: list[Cell]) -> int:
    """The columns that a row fills, counting an empty corner. A row of one cell fills none."""
    return 1 + sum(bool(cell.text) for cell in row[1:]) if len({cell for cell in row if cell.text}) > 1 else 0


def _is_under(row: list[Cell], names: list[Cell], below: list[Cell]) -> bool:
    """Whether a row goes on with the header: it holds no figure, and is bold or has no label of its own."""
    if _figures(row):
        return False
    is_bold = _width(row) > 0 and _is_bold(row) and _is_bold(names) and not _is_bold(below)
    return is_bold or row[0] is names[0] or (not row[0].text and _figures(below) > 0)


def _is_bold(row: list[Cell]) -> bool:
    return all(cell.is_header for cell in row if cell.text)


def _figures(row: list[Cell]) -> int:
    return sum(bool(_FIGURE.fullmatch(cell.text)) for cell in row)


def _marked(rows: list[list[Cell]], *, is_header: bool) -> list[list[Cell]]:
    copies = {cell: Cell(cell.text, is_header) for row in rows for cell in row}
    return [[copies[cell] for cell in row] for row in rows]


def _runs(numbers: list[int]) -> list[list[int]]:
    """Split ascending numbers wherever one is missing."""
    starts = [at for at, number in enumerate(numbers) if not at or number > numbers[at - 1] + 1]
    return [numbers[start:end] for start, end in pairwise([*starts, len(numbers)])]


def _columns(sheet: Sheet) -> set[int]:
    return {column for cells in sheet.values() for column in cells}


def _stacked(sheet: Sheet) -> Iterator[Sheet]:
    """Split at blank rows, except where the rows below go on with the table above."""
    table: Sheet = {}
    columns: set[int] = set()
    for run in _runs(sorted(sheet)):
        below = {row: sheet[row] for row in run}
        is_text = all(len(set(cells.values())) == 1 for cells in below.values())
        # A lone label or note is held with the table, whose rows may go on under it.
        goes_on = len(columns) > 1 and (
            is_text or (len(_columns(below) - columns) < 2 and not _has_header(below))
        )
        if table and not goes_on:
            yield from _without_notes(table)
            table, columns = {}, set()
        table |= below
        columns |= set() if is_text else _columns(below)
    yield from _without_notes(table)


def _without_notes(table: Sheet) -> Iterator[Sheet]:
    """Split off the lone cells that follow a table after a blank row."""
    notes: Sheet = {}
    for run in reversed(_runs(list(table))[1:]):
        if any(len(set(table[row].values())) > 1 for row in run):
            break
        notes |= {row: table.pop(row) for row in run}
    if table:
        yield table
    for row in sorted(notes):
        yield {row: notes[row]}


def _has_header(table: Sheet) -> bool:
    """Whether the first row of several cells is words, and is bold or stands above figures."""
    rows = (cells for cells in table.values() if len(set(cells.values())) > 1)
    first, second = next(rows, {}), next(rows, {})
    if not second or any(_FIGURE.fullmatch(cell.text) for cell in first.values()):
        return False
    if all(cell.is_header for cell in first.values()):
        return True
    return any(
        _FIGURE.fullmatch(cell.text)
        for at, cell in second.items()
        if at in first and first[at].text.lower() not in _NO_FIGURE
    )


def _side_by_side(band: Sheet) -> Iterator[Sheet]:
    """Split at blank columns, where what stands to the right is a table with a header of its own."""
    groups: list[list[int]] = []
    for run in _runs(sorted(_columns(band))):
        labels = [cells[run[0]].text for cells in band.values() if run[0] in cells]
        is_labelled = not any(map(_FIGURE.fullmatch, labels))
        right = _select(band, run)
        starts_lower = bool(groups) and min(right) > min(_select(band, groups[-1])) + 2
        first = list(right[min(right)].values())
        is_table = (is_labelled and _has_header(right)) or (
            starts_lower and len(first) > 1 and not _figures(first)
        )
        if groups and not (len(groups[-1]) > 1 and is_table):
            groups[-1] += run
        else:
            groups.append(run)
    for group in groups:
        yield band if len(groups) == 1 else _select(band, group)


def _select(sheet: Sheet, columns: list[int]) -> Sheet:
    rows = ((row, {at: cells[at] for at in columns if at in cells}) for row, cells in sheet.items())
    return {row: cells for row, cells in rows if cells}
