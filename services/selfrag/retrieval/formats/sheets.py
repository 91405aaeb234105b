"""Finds the tables on a sheet, which may hold several with titles and notes around them."""

import re
from collections.abc import Iterator
from itertools import pairwise

from selfrag.retrieval.formats.blocks import Builder
from selfrag.retrieval.formats.limits import check_table_size
from selfrag.retrieval.formats.tables import Cell, write_table

Sheet = dict[int, dict[int, Cell]]
"""The cells that hold something, by row and then by column."""

_EMPTY = Cell("")
_FIGURE = re.compile(r"\W*(?!(?:19|20)\d\d$)\d[\d\W]*")


def write_sheet(builder: Builder, sheet: Sheet) -> None:
    for band in _stacked(sheet):
        parts = list(_side_by_side(band))
        for table in [table for part in parts for table in _stacked(part)] if len(parts) > 1 else parts:
            columns = sorted(_columns(table))
            check_table_size(len(columns), len(columns) * len(table))
            rows = [[cells.get(column, _EMPTY) for column in columns] for cells in table.values()]
            if len(columns) == 1 and not rows[0][0].is_header:  # These are lines of prose.
                for (cell,) in rows:
                    builder.add(cell.text)
            else:
                write_table(builder, rows, expect_header=len(columns) != 2 or _has_header(table))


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
        and not re.search(r"\d", re.sub(r"\b(?:\d{4}|[QH]\d)\b", "", first[at].text))
        for at, cell in second.items()
        if at in first
    )


def _side_by_side(band: Sheet) -> Iterator[Sheet]:
    """Split at blank columns, where what stands to the right has a header and row labels of its own."""
    groups: list[list[int]] = []
    for run in _runs(sorted(_columns(band))):
        labels = [cells[run[0]].text for cells in band.values() if run[0] in cells]
        is_labelled = not any(map(_FIGURE.fullmatch, labels))
        if groups and not (len(groups[-1]) > 1 and is_labelled and _has_header(_select(band, run))):
            groups[-1] += run
        else:
            groups.append(run)
    for group in groups:
        yield band if len(groups) == 1 else _select(band, group)


def _select(sheet: Sheet, columns: list[int]) -> Sheet:
    rows = ((row, {at: cells[at] for at in columns if at in cells}) for row, cells in sheet.items())
    return {row: cells for row, cells in rows if cells}
