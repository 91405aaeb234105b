"""Finding tables by their ruled lines."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product

from selfrag.retrieval.formats.pdf.grid import (
    Row,
    Rule,
    Table,
    TextBox,
    find_header,
    has_data,
    is_bold,
    is_data,
    merge_wrapped,
    overlapping,
)
from selfrag.retrieval.formats.pdf.lines import Box, Line, join_row, phrases, rows, words_of

_SLACK = 3  # In points. Lines this near are one line, or meet.
_ABOVE, _UNDER = 80, 30  # How far, in points, to look for the rest of a table.
_MIN_COLUMN = 20  # In points.
_MAX_RULES = 1_000  # More are a map or a chart.


def level_rules(boxes: Sequence[Box]) -> list[Rule]:
    return _merge(((b + t) / 2, left, right) for left, b, right, t in boxes if right - left > t - b)


def take_ruled_tables(boxes: Sequence[Box], lines: list[Line], turned: list[Line]) -> list[Table]:
    """Find the tables, and remove their text from `lines` and `turned`."""
    level = level_rules(boxes)
    upright = _merge(((left + right) / 2, b, t) for left, b, right, t in boxes if right - left <= t - b)
    if len(level) + len(upright) > _MAX_RULES:
        return []
    tables = []
    for across, down in sorted(_lattices(level, upright), key=lambda pair: max(r[2] - r[1] for r in pair[0])):
        # The ends of the rules close a table that has no frame.
        xs = _positions([r[0] for r in down] + [min(r[1] for r in across), max(r[2] for r in across)])
        ys = _positions([r[0] for r in across] + [min(r[1] for r in down), max(r[2] for r in down)])
        frame = xs[0], ys[0], xs[-1], ys[-1]
        inside = [line for line in lines if line.is_inside(frame)]
        words = words_of(inside) + [line for line in turned if line.is_inside(frame)]
        table = _fill(xs, ys, across, down, words) if len(xs) > 2 and len(ys) > 2 else None
        # Where only the header is boxed, the gaps will find the whole table.
        under = rows(line for line in lines if line.is_inside((xs[0], ys[0] - _UNDER, xs[-1], ys[0])))
        if table and (any(map(has_data, table.rows)) or not any(is_data([x.text for x in r]) for r in under)):
            tables.append(table)
            for group in (lines, turned):
                group[:] = [line for line in group if not line.is_inside(frame)]
            _take_names_above(table, ys[-1], lines)
    return tables


def _take_names_above(table: Table, top: float, lines: list[Line]) -> None:
    """Give the table the column names that stand over its rules, as a shaded header does."""
    left, right = table.columns[0][0], table.columns[-1][1]
    near = [line for line in lines if line.is_inside((left, top, right, top + _ABOVE))]
    taken: list[tuple[Line, list[int]]] = []
    for row in reversed(rows(near)):
        placed = [(line, overlapping(table.columns, line.left + _SLACK, line.right - _SLACK)) for line in row]
        gap = row[0].baseline - (taken[0][0].baseline if taken else top - row[0].size)
        is_caption = len(row) == 1 and (len(placed[0][1]) > 1 or (placed[0][1] == [0] and gap > row[0].size))
        if is_caption or gap > row[0].size * (1.6 if taken else 4) or is_data([line.text for line in row]):
            break
        taken[:0] = placed
    names = [TextBox() for _ in table.columns]
    for line, columns in taken:
        for column in columns:
            names[column].add([line])
    has_all = len({box.text for box in names if box.text}) >= max(2, len(names) * 0.7)
    is_bolder = all(line.is_bold for line, _ in taken) and not is_bold(table.rows[0])
    if has_all and all(columns for _, columns in taken) and (is_bolder or not find_header(table.rows)):
        table.rows.insert(0, names)
        used = {word for line, _ in taken for word in words_of([line])}
        lines[:] = [line for line in lines if words_of([line])[0] not in used]


def _positions(values: Iterable[float]) -> list[float]:
    kept: list[float] = []
    for value in sorted(values):
        if not kept or value - kept[-1] > _SLACK:
            kept.append(value)
    return kept


def _merge(pieces: Iterable[Rule]) -> list[Rule]:
    """Join the pieces of each line, which is often drawn cell by cell."""
    pieces = list(pieces)
    positions = _positions(piece[0] for piece in pieces)
    rules: list[Rule] = []
    for at, start, end in sorted((positions[bisect(positions, at) - 1], a, b) for at, a, b in pieces):
        if rules and rules[-1][0] == at and start <= rules[-1][2] + _SLACK:
            rules[-1] = at, rules[-1][1], max(end, rules[-1][2])
        else:
            rules.append((at, start, end))
    return rules


def _covers(rule: Rule, position: float) -> bool:
    return rule[1] - _SLACK <= position <= rule[2] + _SLACK


def _lattices(level: list[Rule], upright: list[Rule]) -> Iterator[tuple[set[Rule], set[Rule]]]:
    """Group the rules that cross one another."""
    groups: list[tuple[set[Rule], set[Rule]]] = []
    for rule in upright:
        across, down = (
            {other for other in level if _covers(other, rule[0]) and _covers(rule, other[0])},
            {rule},
        )
        for group in [group for group in groups if group[0] & across]:
            groups.remove(group)
            across, down = across | group[0], down | group[1]
        if across:
            groups.append((across, down))
    return iter(groups)


def _cells(xs: list[float], ys: list[float], across: set[Rule], down: set[Rule]) -> list[Row]:
    """The grid, from the bottom up. Positions with no rule between them share a cell."""
    walls: defaultdict[tuple[bool, int], list[Rule]] = defaultdict(list)
    for is_level, rules, positions in ((True, across, ys), (False, down, xs)):
        for rule in rules:
            walls[is_level, bisect(positions, rule[0]) - 1].append(rule)
    grid: list[Row] = [[] for _ in ys[1:]]
    for y, x in product(range(len(ys) - 1), range(len(xs) - 1)):
        if x and not any(_covers(rule, (ys[y] + ys[y + 1]) / 2) for rule in walls[False, x]):
            grid[y].append(grid[y][-1])
        elif y and not any(_covers(rule, (xs[x] + xs[x + 1]) / 2) for rule in walls[True, y]):
            grid[y].append(grid[y - 1][x])
        else:
            grid[y].append(TextBox())
    return grid


def _fill(
    xs: list[float], ys: list[float], across: set[Rule], down: set[Rule], words: list[Line]
) -> Table | None:
    grid = _cells(xs, ys, across, down)
    _part_cells(grid, xs, ys, phrases(words))
    held: defaultdict[TextBox, list[Line]] = defaultdict(list)
    for word in words:
        x, y = word.centre
        held[grid[_slot(ys, y)][_slot(xs, x)]].append(word)
    printed = {box: rows(phrases(own)) for box, own in held.items()}
    every = [row for own in printed.values() for row in own]
    # Gaps inside the cells show that the rules do not mark all the columns.
    if sum(map(_is_gapped, every)) * 5 > len(every):
        return None
    for box, own in printed.items():
        box.add([join_row(row) for row in own])
        _unstack(box, grid, ys)
    bands = [row for row in reversed(grid) if any(box.text for box in row)]
    # A column that is empty, or only repeats its neighbour, comes from a doubled or stray rule.
    kept = [x for x in range(len(xs) - 1) if any(r[x].text and not (x and r[x] is r[x - 1]) for r in bands)]
    # Between two others, an empty column that has room for text is real.
    inner = range(kept[0] + 1, kept[-1]) if kept else range(0)
    wide = [x for x in inner if xs[x + 1] - xs[x] > _MIN_COLUMN and not any(row[x].text for row in bands)]
    kept = sorted(kept + wide)
    bands = [[row[x] for x in kept] for row in bands]
    bands = [row for above, row in pairwise([[], *bands]) if row != above]
    if not any(len({box for box in row if box.text}) > 1 for row in bands):
        return None
    if len(bands) == 1 and max(len(box.lines) for box in bands[0]) > 8:
        return None  # A frame around columns of prose.
    table_rows = [row for at, band in enumerate(bands) for row in _split(band, bands, at)]
    return Table([(xs[x], xs[x + 1]) for x in kept], table_rows)


def _split(band: Row, bands: list[Row], index: int) -> list[Row]:
    """Split the space between two rules into rows, in a table that does not rule every row."""
    neighbours = {box for other in bands[max(index - 1, 0) : index + 2] if other is not band for box in other}
    own = {line: box for box in band if box not in neighbours for line in box.lines}
    printed: list[dict[TextBox, TextBox]] = []
    baseline = 0.0
    for line in sorted(own, key=lambda line: -line.baseline):
        if not printed or baseline - line.baseline > line.size * 0.5:
            printed.append({box: TextBox() for box in band if box not in neighbours})
            baseline = line.baseline
        printed[-1][own[line]].add([line])
    full = [row for row in printed if sum(bool(box.text) for box in row.values()) > 1]
    records = [row for row in full if next(iter(row.values())).text]
    counted = sum(any(box.is_number for box in row.values()) for row in records)
    starts = sum(not any(box.text[:1].islower() for box in row.values()) for row in records)
    if not ((counted > 1 and index) or counted > 2 or (len(bands) <= 3 and index and starts > 2)):
        return [band]
    merged = merge_wrapped([list(row.values()) for row in printed])
    # Cells that are shared with the rows above or below stay whole.
    return [[dict(zip(printed[0], row, strict=True)).get(box, box) for box in band] for row in merged]


def _part_cells(grid: list[Row], xs: list[float], ys: list[float], lines: list[Line]) -> None:
    """Divide a row that has no upright rules, if its phrases stand in the table's columns."""
    spans: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)
    for line in lines:
        spans[_slot(ys, line.centre[1])].add((_slot(xs, line.left + _SLACK), _slot(xs, line.right - _SLACK)))
    for y, found in spans.items():
        is_one_cell = grid[y][0] is grid[y][-1]
        if is_one_cell and len(found) > 1 and all(first >= last for first, last in found):
            grid[y] = [TextBox() for _ in grid[y]]


def _slot(edges: list[float], position: float) -> int:
    return bisect(edges, position, 1, len(edges) - 1) - 1


def _is_gapped(row: list[Line]) -> bool:
    gaps = (
        (after.left - before.right) / after.size for before, after in pairwise(row) if len(before.text) > 2
    )
    return any(gap > 2 for gap in gaps) or (len(row) > 2 and is_data([line.text for line in row]))


def _unstack(box: TextBox, grid: list[Row], ys: list[float]) -> None:
    """Divide a tall cell that has a line for each row beside it: the rules stop short of its column."""
    slots = [_slot(ys, line.centre[1]) for line in box.lines]
    wrapped = sum(line.text[0].islower() for line in box.lines)
    spanned = [y for y, row in enumerate(grid) if box in row] if len(set(slots)) > 1 else []
    if len(slots) > 3 and spanned and wrapped * 4 < len(slots) and len(set(slots)) * 2 > len(spanned):
        for y in spanned:
            part = TextBox()
            part.add([line for line, slot in zip(box.lines, slots, strict=True) if slot == y])
            grid[y] = [part if other is box else other for other in grid[y]]
