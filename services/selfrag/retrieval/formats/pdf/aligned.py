"""Finding tables that have no rules, by the gaps that line up from one row to the next."""

import re
from collections.abc import Iterator, Sequence

from selfrag.retrieval.formats.pdf.grid import Row, Span, Table, TextBox, merge_wrapped, overlapping
from selfrag.retrieval.formats.pdf.lines import HEADING_SIZE, STOP, Line, drop, join_row, phrases, words_of

Printed = Sequence[Sequence[Line]]

# Distances are in multiples of the font size.
_MAX_ROW_DROP = 3.6
_MAX_WRAP_DROP = 1.45
_NARROW_GAP = 0.4
_MAX_SINGLE_ROWS = 8
_LIST_MARKER = re.compile(r"\W|\(?(?:\d{1,3}|[A-Za-z]|[ivxIVX]+)[.)]|\d+(?:\.\d+)+\.?|\[\w+\]|o")


def find_tables(rows: Printed) -> Iterator[Line | Table]:
    """Give the rows of one column of the page as tables, and as lines where they are not tables."""
    start = 0
    while start < len(rows):
        end = _table_end(rows, start) if _has_cells(rows[start]) else start + 1
        if end - start > 1 and (table := _table(rows[start:end])):
            yield table
        else:
            yield from map(join_row, rows[start:end])
        start = end


def _has_cells(row: Sequence[Line]) -> bool:
    return len(row) > 2 or (len(row) == 2 and not _LIST_MARKER.fullmatch(row[0].text))


def _is_names(row: Sequence[Line]) -> bool:
    return all(line.is_bold and not TextBox(text=line.text).is_number for line in row)


def _table_end(rows: Printed, start: int) -> int:
    last, end = rows[start], start + 1
    for index in range(start + 1, len(rows)):
        row, gap = rows[index], drop(rows[index - 1], rows[index])
        if gap > _MAX_ROW_DROP or index - end > _MAX_SINGLE_ROWS:
            break
        if len(row) > 1:
            if _is_names(row) and not any(line.is_bold for line in last) and index > start + 1 and gap > 2:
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
    used = [{at for x in row for at in overlapping(columns, x.left, x.right)} for row in rows]
    for at in reversed(range(len(columns) - 1)):
        pair = {at, at + 1}
        is_name_alone = any(not any(column in row for row in used[1:]) for column in pair)
        if is_name_alone and not any(pair <= row for row in used) and (at or at in used[0]):
            columns[at : at + 2] = [(columns[at][0], columns[at + 1][1])]
            used = [{column - (column > at) for column in row} for row in used]
    return columns


def place(row: Sequence[Line], columns: Sequence[Span]) -> Row:
    cells = [TextBox() for _ in columns]
    for phrase in row:
        is_wide = len(overlapping(columns, phrase.left, phrase.right)) > 1
        for line in phrases(words_of([phrase]), _NARROW_GAP) if is_wide else [phrase]:
            nearest = min(range(len(columns)), key=lambda at: abs(sum(columns[at]) / 2 - line.centre[0]))
            found = overlapping(columns, line.left, line.right) or [nearest]
            cells[found[0]].add([line])
            for at in found[1:]:
                cells[at] = cells[at] if cells[at].text else cells[found[0]]
    return cells


def _table(rows: Printed) -> Table | None:
    columns = _columns(rows)
    if len(columns) < 2:
        return None
    placed = [place(row, columns) for row in rows]
    full = [row for row in placed if len(set(row)) == len(row) and sum(bool(box.text) for box in row) > 1]
    # Justified prose has wide gaps too, but they do not line up.
    needed = 2 if len(columns) > 2 or _is_names(rows[0]) or any(row[-1].is_number for row in full) else 3
    if len(full) < max(needed, sum(len(row) > 1 for row in rows) * 0.4):
        return None
    if all(_LIST_MARKER.fullmatch(row[0].text) or not row[0].text for row in full) and len(columns) == 2:
        return None
    return Table(columns, merge_wrapped(placed))
