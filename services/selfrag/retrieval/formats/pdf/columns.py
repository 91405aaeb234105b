"""Putting a page in reading order by its geometry, since columns can be drawn in any order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

from selfrag.retrieval.formats.pdf.aligned import find_tables
from selfrag.retrieval.formats.pdf.grid import Table
from selfrag.retrieval.formats.pdf.lines import STOP, Line, drop
from selfrag.retrieval.formats.pdf.margins import Page

Rows = Sequence[Sequence[Line]]

_MAX_EDGES = 12
_MIN_PROSE_CHARACTERS = 18
_SECTION_DROP = 2.6  # In multiples of the font size.
_MAX_DEPTH = 30


def read_in_order(page: Page) -> list[Line | Table]:
    # A ruled table takes its place among the lines as one line without text.
    tables = {}
    for table in page.tables:
        first = table.boxes()[0].lines[0]
        left, right = table.columns[0][0], table.columns[-1][1]
        tables[Line("", left, right, first.baseline, first.size, order=first.order)] = table
    rows = sorted([*page.rows, *([line] for line in tables)], key=lambda row: -row[0].baseline)
    items: list[Line | Table] = []
    for column in _columns(rows, 0):
        for is_ruled, run in groupby(column, key=lambda row: row[0] in tables):
            group = list(run)
            items += [tables[row[0]] for row in group] if is_ruled else find_tables(group, page.dividers)
    return items + page.turned


def _columns(rows: Rows, depth: int) -> Iterator[Rows]:
    """Cut the rows at their tallest gutter into above, left, right and below, and cut those in turn."""
    gutters = _gutters(rows) if depth < _MAX_DEPTH else iter(())
    gutter = max(gutters, key=lambda gutter: (len(gutter[1]), -gutter[0]), default=None)
    if not gutter:
        yield rows
        return
    x, span = gutter
    for part in (rows[: span.start], *_sides(rows[span.start : span.stop], x), rows[span.stop :]):
        yield from _columns(part, depth + 1)


def _sides(rows: Rows, x: float) -> tuple[Rows, Rows]:
    left = [[line for line in row if line.left < x] for row in rows]
    right = [[line for line in row if line.left >= x] for row in rows]
    return [row for row in left if row], [row for row in right if row]


def _gutters(rows: Rows) -> Iterator[tuple[float, range]]:
    """Each clear upright strip that has columns on both sides, and the rows that it runs through."""
    if len(rows) < 2:
        return
    edges = Counter(round(line.left / 3) * 3 - 4 for row in rows for line in row)
    margin = min(edges) + 30
    section_drop = max(_SECTION_DROP, median(drop(*pair) for pair in pairwise(rows)) * 1.5)
    for x in [x for x, count in edges.most_common() if count > 1 and x > margin][:_MAX_EDGES]:
        clear = [not any(line.left < x < line.right for line in row) for row in rows]
        for is_clear, group in groupby(range(len(rows)), key=clear.__getitem__):
            run = list(group)
            if not is_clear:
                continue
            # A table or a closing line may stand clear of the strip too, but beyond a space across the page.
            cuts = [at for at in run[1:] if drop(rows[at - 1], rows[at]) > section_drop]
            sections = list(pairwise([run[0], *cuts, run[-1] + 1]))
            found = [(a, b) for a, b in sections if _are_columns(*_sides(rows[a:b], x))]
            if found:
                start, end = found[0][0], found[-1][1]
                has_headings = (start - 1, start) in sections and all(_sides(rows[start - 1 : start], x))
                yield x, range(start - has_headings, end)


def _are_columns(left: Rows, right: Rows) -> bool:
    if not left or not right or max(len(left), len(right)) < 2:
        return False
    prose = _is_prose(left), _is_prose(right)
    if all(prose) and not _are_cells(left, right):
        return True
    # The cells of a table are drawn row by row, or else they share their baselines.
    drawn = sorted(
        (line.order, side) for side, rows in enumerate((left, right)) for row in rows for line in row
    )
    is_drawn_apart = sum(a[1] != b[1] for a, b in pairwise(drawn)) <= 1 + len(drawn) // 30
    fewer, more = sorted((left, right), key=len)
    baselines = {round(row[0].baseline) + slack for row in more for slack in (-1, 0, 1)}
    is_level = sum(round(row[0].baseline) in baselines for row in fewer) >= len(fewer) * 0.7
    has_text = any(len(line.text) >= _MIN_PROSE_CHARACTERS for row in (*left, *right) for line in row)
    return is_drawn_apart and (prose[0] or (has_text and not is_level and len(fewer) > 1))


def _is_prose(rows: Rows) -> bool:
    texts = [line.text for row in rows for line in row if line.text]
    if len(rows) < 2 or not texts:
        return False
    long = [text for text in texts if len(text) >= _MIN_PROSE_CHARACTERS]
    flowing = sum((text[0].isalpha() and not text[0].isupper()) or bool(STOP.search(text)) for text in long)
    is_labels = sum(text.endswith(":") for text in texts) * 2 > len(texts)
    return len(long) * 2 >= len(texts) and flowing >= len(long) * 0.35 and not is_labels


def _are_cells(left: Rows, right: Rows) -> bool:
    """Whether the two sides start afresh together after every space, as the rows of a table do."""
    starts = []
    for rows in (left, right):
        least = min(drop(*pair) for pair in pairwise(rows))
        starts.append([round(b[0].baseline) for a, b in pairwise(rows) if drop(a, b) > least * 1.25])
    return len(starts[0]) > 2 and starts[0] == starts[1]
