"""Dropping running headers and footers: lines that stand apart at the edge of a page, and recur."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from selfrag.retrieval.formats.pdf.grid import Rule, Table
from selfrag.retrieval.formats.pdf.lines import HEADING_SIZE, Box, Line, main_size

_MAX_ROWS = 4
# Shares of the page's height. A line that counts the pages may stand further in.
_MARGIN, _NUMBERED_MARGIN = 0.1, 0.2
_MIN_GAP = 1.6  # From the body, in multiples of the font size.
_MAX_DRIFT = 12  # In points. Scanned pages are not fed alike.
_NUMBER = re.compile(r"(?<!\d)\d{1,6}(?!\d)")
_PAGE_NUMBER = re.compile(r"[-– ]*(?:page )?(\d{1,4})(?: ?(?:of|/) ?\d+)?[-– ]*", re.IGNORECASE)


@dataclass
class Page:
    number: int
    box: Box
    rows: list[list[Line]]
    tables: list[Table]
    turned: list[Line]
    dividers: list[Rule]
    """Level rules and the edges of shading, which may part the rows of a table."""


def drop_running_lines(pages: Sequence[Page]) -> None:
    body = main_size(line for page in pages for row in page.rows for line in row)
    for step in (-1, 1):
        places: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
        for page in pages:
            for row in page.rows[::step][:_MAX_ROWS]:
                for key in _keys(row, page, step):
                    places[key].append((page.number, _depth(row, page, step)))
        for page in pages:
            inward, count = page.rows[::step], 0
            for index, row in enumerate(inward[:_MAX_ROWS]):
                others = (
                    number
                    for key in _keys(row, page, step)
                    for number, depth in places[key]
                    if number != page.number and abs(depth - _depth(row, page, step)) < _MAX_DRIFT
                )
                first = next(others, None)
                # A title that is repeated on every page is kept where it first stands.
                is_title = row[0].size >= body * HEADING_SIZE and (first or 0) > page.number
                if is_title or not (first or _is_page_number(row, page, step)):
                    break
                if _stands_apart(row, inward[index + 1 : index + 2], page):
                    count = index + 1
            page.rows = inward[count:][::step]


def _depth(row: Sequence[Line], page: Page, step: int) -> float:
    """The distance from the top edge if `step` is 1, and else from the bottom."""
    return page.box[3] - row[0].baseline if step == 1 else row[0].baseline - page.box[1]


def _keys(row: Sequence[Line], page: Page, step: int) -> Iterator[str]:
    """What the row has in common with its like on other pages. Only a count of pages may differ."""
    share = _depth(row, page, step) / max(page.box[3] - page.box[1], 1)
    text = "|".join(line.text.replace(" ", "") for line in row)
    if share < _MARGIN:
        yield text
    if share < _NUMBERED_MARGIN and (share < _MARGIN or "page" in text.lower() or text.isdigit()):
        for found in _NUMBER.finditer(text):
            yield f"{text[: found.start()]}<{int(found[0]) - page.number}>{text[found.end() :]}"


def _is_page_number(row: Sequence[Line], page: Page, step: int) -> bool:
    found = _PAGE_NUMBER.fullmatch(row[0].text)
    return len(row) == 1 and step == -1 and found is not None and int(found[1]) == page.number


def _stands_apart(row: Sequence[Line], following: Sequence[Sequence[Line]], page: Page) -> bool:
    if not following:
        return bool(page.tables) or bool(_PAGE_NUMBER.fullmatch(row[0].text))
    gap = abs(row[0].baseline - following[0][0].baseline) / row[0].size
    # Column names that are repeated on each page belong to their table.
    return gap > (_MIN_GAP * 2 if len(row) > 1 and len(following[0]) > 1 else _MIN_GAP)
