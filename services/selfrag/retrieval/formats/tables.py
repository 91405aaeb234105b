"""Writing a table as rows that each make sense alone: "Service: Transfer; Fee: 5 €"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median_high

from selfrag.retrieval.formats.blocks import Builder

_MAX_TITLE_ROWS = 10
_MAX_NAME_CHARACTERS = 60
_YEAR = re.compile(r"(?:19|20)\d\d")
_NUMBER = re.compile(r"\W*\d[\d\W]*")
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    """A merged cell appears, as the same object, in every position that it covers."""

    text: str
    is_header: bool = False


Row = Sequence[Cell]


def write_table(builder: Builder, rows: Sequence[Row], *, expect_header: bool = False) -> None:
    """Write the rows. `expect_header` is for formats that have a header but cannot mark it."""
    rows = [row for row in rows if _filled(row)]
    titles = _count_titles(rows)
    for row in rows[:titles]:
        builder.add(_unnamed(row))
    rows = rows[titles:]
    depth = _count_headers(rows, expect_header)
    while 0 < depth < len(rows) - 1 and _divides(rows[depth], rows[depth - 1]):
        depth += 1
    names = _column_names(rows[:depth])
    header = _texts(rows[0]) if depth else None
    body = [row for row in rows[depth:] if _texts(row) != header]
    if not body:
        names, body = [], rows
    for row in body:
        if len(row) > 1 and row[0] is row[-1]:
            builder.add(row[0].text)  # A label across the table, which introduces the rows below.
        else:
            builder.add(_named(row, names) if names else _unnamed(row), "row")


def _texts(row: Row) -> list[str]:
    return [cell.text for cell in row]


def _filled(row: Row) -> list[Cell]:
    return [cell for cell in dict.fromkeys(row) if cell.text]


def _count_titles(rows: Sequence[Row]) -> int:
    """Count the leading rows that are too sparse to be the header or data."""
    width = median_high([len(_filled(row)) for row in rows if len(_filled(row)) > 1] or [1])
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        filled = len(_filled(row))
        spans_columns = filled > 1 and len(set(row)) < len(row)
        if filled * 2 > width or not row[0].text or spans_columns or (filled > 1 and row[0].is_header):
            return index
    return 0


def _count_headers(rows: Sequence[Row], expect_header: bool) -> int:
    if len(rows) < 2:
        return 0
    marked = 0
    while marked < len(rows) and all(cell.is_header for cell in _filled(rows[marked])):
        if marked and rows[marked][0] is rows[marked][-1]:
            break
        marked += 1
    if marked:
        return marked if marked < len(rows) else 1
    names = [cell.text for cell in _filled(rows[0]) if not _YEAR.fullmatch(cell.text)]
    if expect_header:
        return 0 if sum(bool(_NUMBER.fullmatch(name)) for name in names) * 3 >= max(len(names), 1) else 1
    if rows[0][0].is_header or any(len(name) > _MAX_NAME_CHARACTERS for name in names):
        return 0
    if len(rows[0]) > 2:
        # A bare number is data. So is "January 1" above "May 1", but not in "Week 1, Week 2, Week 3".
        is_series = len({_DIGIT.sub("", name) for name in names}) == 1
        is_like_data = not is_series and any(map(_are_alike, rows[0], rows[1]))
        return int(not is_like_data and not any(map(_NUMBER.fullmatch, names)))
    # Two unmarked columns are as often labels and values, unless words stand above numbers.
    numbers = sum(bool(_DIGIT.search(row[-1].text)) for row in rows[1:])
    return int(not any(map(_DIGIT.search, names)) and numbers * 2 >= len(rows) - 1)


def _divides(row: Row, above: Row) -> bool:
    """Whether a row names the columns under a merged header, as "Home" and "Abroad" do under "Fee"."""
    if (row[0].text and row[0] is not above[0]) or any(
        _NUMBER.fullmatch(cell.text) and not _YEAR.fullmatch(cell.text) for cell in row
    ):
        return False
    pairs = zip(pairwise(above), pairwise(row), strict=False)
    return any(
        left is right and first is not second and second.text for (left, right), (first, second) in pairs
    )


def _are_alike(above: Cell, below: Cell) -> bool:
    """Whether two cells have numbers and words in the same places."""
    if not _DIGIT.search(above.text) or _YEAR.fullmatch(above.text):
        return False
    first, second = (re.sub(r"[^\W\d]+", "a", re.sub(r"\d[\d.,]*", "0", c.text)) for c in (above, below))
    return first == second


def _column_names(headers: Sequence[Row]) -> list[str]:
    return [
        " ".join(cell.text for cell in _filled([row[column] for row in headers if column < len(row)]))
        for column in range(max(map(len, headers), default=0))
    ]


def _named(row: Row, names: Sequence[str]) -> str:
    pairs = []
    for cell, columns in groupby(range(len(row)), key=row.__getitem__):
        if cell.text:
            covered = dict.fromkeys(names[column] for column in columns if column < len(names))
            name = ", ".join(filter(None, covered)).removesuffix(":")
            pairs.append(f"{name}: {cell.text}" if name else cell.text)
    return "; ".join(pairs)


def _unnamed(row: Row) -> str:
    texts = [cell.text for cell in _filled(row)]
    return f"{texts[0].removesuffix(':')}: {texts[1]}" if len(texts) == 2 else "; ".join(texts)
