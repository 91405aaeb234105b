"""Finding tables that have no rules, by the gaps that line up from one row to the next."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from selfrag.retrieval.formats.pdf.grid import (
    Row,
    Rule,
    Span,
    Table,
    TextBox,
    has_data,
    is_data,
    merge_wrapped,
    overlapping,
)
from selfrag.retrieval.formats.pdf.lines import HEADING_SIZE, STOP, Line, drop, join_row, phrases, words_of

Printed = Sequence[Sequence[Line]]

# Distances are in multiples of the font size.
_MAX_ROW_DROP = 3.6
_MAX_WRAP_DROP = 1.45
_NARROW_GAP = 0.4
_MAX_SINGLE_ROWS = 8
_MIN_ALIGNED = 0.6
_LIST_MARKER = re.compile(r"\W|\(?(?:\d{1,3}|[A-Za-z]|[ivxIVX]+)[.)]|\d+(?:\.\d+)+\.?|\[\w+\]|o")


def find_tables(rows: Printed, dividers: Sequence[Rule]) -> Iterator[Line | Table]:
    """Give the rows of one column of the page as tables, and as lines where they are not tables."""
    start = 0
    while start < len(rows):
        end = _table_end(rows, start) if _has_cells(rows[start]) else start + 1
        if end - start > 1 and (table := _table(rows[start:end], dividers)):
            yield table
        elif _has_fields(rows[start]):
            yield from rows[start]
        else:
            yield from map(join_row, rows[start:end])
        start = end


def _has_fields(row: Sequence[Line]) -> bool:
    return any(line.is_field for line in row)


def _has_cells(row: Sequence[Line]) -> bool:
    is_item = len(row) == 2 and _LIST_MARKER.fullmatch(row[0].text)
    return len(row) > 1 and not is_item and not _has_fields(row)


def _is_data(row: Sequence[Line]) -> bool:
    return is_data([line.text for line in row])


def _starts_anew(rows: Printed, index: int, last: Sequence[Line]) -> bool:
    """Whether a row, set off from the last row of cells, is the header of another table."""
    row, above = rows[index], rows[index - 1]
    is_set_off = (len(above) == 1 and drop(rows[index - 2], above) > 2) or drop(above, row) > max(
        drop(rows[index - 2], above) * 1.3, 2
    )
    if _is_names(row) and not last[-1].is_bold and (is_set_off or len(above) == 1):
        return True
    is_over_data = _is_data(last) and not _is_data(row) and any(map(_is_data, rows[index + 1 : index + 2]))
    return is_set_off and (is_over_data or last[0].text.endswith(":") != row[0].text.endswith(":"))


def _is_names(row: Sequence[Line]) -> bool:
    return all(line.is_bold and not TextBox(text=line.text).is_number for line in row)


def _table_end(rows: Printed, start: int) -> int:
    last, end = rows[start], start + 1
    for index in range(start + 1, len(rows)):
        row, gap = rows[index], drop(rows[index - 1], rows[index])
        if (
            gap > _MAX_ROW_DROP * (1.5 if _is_data(row) and not _is_data(last) else 1)
            or index - end > _MAX_SINGLE_ROWS
            or _has_fields(row)
        ):
            break
        if rows[start][0].size > row[0].size * HEADING_SIZE**2:
            break
        if len(row) > 1:
            if index > start + 1 and _starts_anew(rows, index, last):
                break
            last, end = row, index + 1
            continue
        line = row[0]
        covered = overlapping([(cell.left, cell.right) for cell in last], line.left, line.right)
        is_wrapped = gap < _MAX_WRAP_DROP and (covered != [0] or line.text[0].islower())
        is_sentence = STOP.search(line.text) and covered == [0] and not is_wrapped and line.text[-1] != ":"
        if (len(covered) > 1 and 0 in covered) or line.size >= last[0].size * HEADING_SIZE or is_sentence:
            break
        if is_wrapped and end == index:
            end += 1
    return end


def _columns(rows: Printed) -> list[Span]:
    """Narrow phrases are placed first, so that a name over two columns does not join them."""
    columns: list[Span] = []
    for line in sorted((x for row in rows if len(row) > 1 for x in row), key=lambda x: x.right - x.left):
        found = overlapping(columns, line.left, line.right)
        if not found:
            columns = sorted([*columns, (line.left, line.right)])
        elif len(found) == 1:
            left, right = columns[found[0]]
            columns[found[0]] = min(left, line.left), max(right, line.right)
    # A name at the left of its column and numbers at the right do not overlap, and never share a row.
    covered = [[overlapping(columns, line.left, line.right) for line in row] for row in rows]
    used = [{found[0] for found in row if len(found) == 1} for row in covered]
    body = next((index for index, row in enumerate(rows) if _is_data(row)), 1) or 1
    for at in reversed(range(len(columns) - 1)):
        pair = {at, at + 1}
        is_name_alone = any(not any(column in row for row in used[body:]) for column in pair)
        is_named_once = sum(any(column in row for row in used[:body]) for column in pair) == 1
        if is_name_alone and is_named_once and not any(pair <= row for row in used) and at:
            columns[at : at + 2] = [(columns[at][0], columns[at + 1][1])]
            used = [{column - (column > at) for column in row} for row in used]
    return columns


def _place(row: Sequence[Line], columns: Sequence[Span]) -> Row:
    cells = [TextBox() for _ in columns]
    for phrase in row:
        is_wide = len(overlapping(columns, phrase.left, phrase.right)) > 1
        # Figures in narrow columns may stand no further apart than words.
        is_figures = all(any(map(str.isdigit, word.text)) for word in phrase.words)
        for line in phrases(words_of([phrase]), 0.1 if is_figures else _NARROW_GAP) if is_wide else [phrase]:
            nearest = min(range(len(columns)), key=lambda at: abs(sum(columns[at]) / 2 - line.centre[0]))
            found = overlapping(columns, line.left, line.right) or [nearest]
            cells[found[0]].add([line])
            for at in found[1:]:
                cells[at] = cells[at] if cells[at].text else cells[found[0]]
    return cells


def _table(rows: Printed, dividers: Sequence[Rule]) -> Table | None:
    columns = _columns(rows)
    if len(columns) < 2:
        return None
    placed = [_place(row, columns) for row in rows]
    full = [row for row in placed if len(set(row)) == len(row) and sum(bool(box.text) for box in row) > 1]
    is_plain = len(columns) == 2 and not (_is_names(rows[0]) or any(map(_is_data, rows)))
    needed = 3 if is_plain and not rows[0][0].text.endswith(":") else 2
    if len(full) < max(needed, sum(len(row) > 1 for row in rows) * 0.4):
        return None
    if len(columns) == 2 and sum(bool(_LIST_MARKER.fullmatch(row[0].text)) for row in full) * 2 > len(full):
        return None
    # Justified prose has wide gaps too, but they do not line up.
    if sum(map(_is_data, rows)) * 3 < len(rows) and _aligned_share(full) < _MIN_ALIGNED:
        return None
    _spread_groups(placed)
    start, end = columns[0][0], columns[-1][1]
    across = [y for y, left, right in dividers if min(right, end) - max(left, start) > (end - start) * 0.8]
    return Table(columns, merge_wrapped(placed, across))


def _spread_groups(rows: Sequence[Row]) -> None:
    """Stretch names such as "2024" and "2025" over the runs of names that repeat under them."""
    top, under = rows[0], list(takewhile(lambda row: not has_data(row), rows[1:]))
    names = [" ".join(box.text for box in column).strip() for column in zip(*under, strict=True)]
    named = [at for at in range(1, len(names)) if names[at]]
    groups = [box for box in dict.fromkeys(top[1:]) if box.text]
    if len(groups) < 2 or len(under) + 1 == len(rows):
        return
    for width in range(len(named) // len(groups), 1, -1):
        for offset in range(len(named) - width * len(groups) + 1):
            runs = [named[offset + width * index :][:width] for index in range(len(groups))]
            if len({tuple(names[at] for at in run) for run in runs}) == 1:
                top[1:] = [TextBox() for _ in top[1:]]
                for group, run in zip(groups, runs, strict=True):
                    top[run[0] : run[-1] + 1] = [group] * (run[-1] + 1 - run[0])
                return


def _aligned_share(rows: Sequence[Row]) -> float:
    """The share of cells, after the first column, that line up with the one above."""
    aligned = []
    for column in list(zip(*rows, strict=True))[1:]:
        for above, below in pairwise(box.lines for box in column if box.text):
            left, right = above[0].left - below[0].left, above[-1].right - below[-1].right
            is_flush = min(abs(left), abs(right), abs(left + right) / 2) < above[0].size * 0.5
            aligned.append(is_flush and len(below) == 1)
    return sum(aligned) / max(len(aligned), 1)
