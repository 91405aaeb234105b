"""Printed text and where it stands. Words join into phrases, and phrases on one baseline make a row."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""

# Distances are in multiples of the font size.
HEADING_SIZE = 1.15
_PHRASE_GAP = 0.85
_WORD_GAP = 0.15

RAISED, LOWERED = "\ufdd0", "\ufdd1"
"""Non-characters that enclose raised text, until it is known to be a footnote mark or an exponent."""
STOP = re.compile(r"[.!?:。！？][\"”’)]?(?: \(note \w+\)|\^[\d,]+)?\Z")
LEADER = re.compile(r"(?: ?\.){5,}|[-=]{12,}")
"""Dots that lead the eye across a table, and rules that are typed."""
_MARK = re.compile(r"\d{1,3}(?:[,–-]\d{1,3})*[,)]?|[-−]\d+|[a-z]\)?|\(\w\)")
# These belong to the words after them, however wide the gap.
_PREFIX = re.compile(r"[•◦▪●■‣$€£¥]|\[[x ]\]")
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdcf\ufe70-\ufefc]")


@dataclass(slots=True, eq=False)
class Line:
    """A word, a phrase or a whole line. Positions are in points, with the text upright and y going up."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_bold: bool = False
    order: int = 0
    """Its place in the order of drawing."""
    follows_space: bool = True
    is_field: bool = False
    """Whether it holds a form field's label and value."""
    words: Sequence["Line"] = ()
    """The words that were joined to make it."""

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, self.baseline + self.size * 0.3

    def is_inside(self, box: Box) -> bool:
        x, y = self.centre
        return box[0] <= x <= box[2] and box[1] <= y <= box[3]


def turn(box: Box, quarters: int) -> Box:
    """Turn a box clockwise about the origin."""
    left, bottom, right, top = box
    for _ in range(quarters % 4):
        left, bottom, right, top = bottom, -right, top, -left
    return left, bottom, right, top


def main_size(lines: Iterable[Line]) -> float:
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[line.size] += len(line.text)
    return max(sizes, key=sizes.__getitem__, default=0)


def words_of(lines: Iterable[Line]) -> list[Line]:
    return [word for line in lines for word in line.words or [line]]


def join(lines: Sequence[Line]) -> Line:
    words = words_of(lines)
    size = main_size(word for word in words if not _MARK.fullmatch(word.text)) or max(w.size for w in words)
    main = max((word for word in words if word.size == size), key=lambda word: len(word.text))
    parts = [_marked(words[0], main)]
    for before, word in pairwise(words):
        gap = max(word.left - before.right, before.left - word.right) / size
        text = _marked(word, main)
        is_spaced = word.follows_space or (gap > _WORD_GAP and word.order != before.order + 1) or gap > 0.5
        # Two whole words in very different type are not one word, even where they touch.
        is_spaced |= (
            abs(word.size - before.size) > size * 0.3
            and min(len(word.text), len(before.text)) > 2
            and word.text.istitle()
        )
        parts.append(" " + text if is_spaced else text)
    return Line(
        LEADER.sub("", "".join(parts)).strip() or "…",
        min(word.left for word in words),
        max(word.right for word in words),
        main.baseline,
        size,
        words[0].is_bold and words[-1].is_bold,
        words[0].order,
        is_field=any(word.is_field for word in words),
        words=words,
    )


def _marked(word: Line, main: Line) -> str:
    is_raised = word.baseline - main.baseline > main.size * 0.15 and _MARK.fullmatch(word.text)
    if is_raised and (word.size < main.size * 0.9 or not word.follows_space):
        return RAISED + word.text + LOWERED
    return word.text


def phrases(words: Iterable[Line], max_gap: float = _PHRASE_GAP) -> list[Line]:
    """Join the words that come one after another on a baseline, with no wide gap between them."""
    groups: list[list[Line]] = []
    for word in words:
        if groups and _are_adjacent(groups[-1][-1], word, max_gap):
            groups[-1].append(word)
        else:
            groups.append([word])
    return [group[0] if len(group) == 1 else join(group) for group in groups]


def _are_adjacent(before: Line, after: Line, max_gap: float) -> bool:
    size = max(before.size, after.size)
    if abs(before.baseline - after.baseline) > size * 0.6 or before.is_field or after.is_field:
        return False
    if after.left > before.left and _PREFIX.fullmatch(before.text):
        return after.left - before.right < size * 6
    return max(after.left - before.right, before.left - after.right) < size * max_gap


def rows(lines: Iterable[Line]) -> list[list[Line]]:
    """Group phrases by baseline, from the top down and from left to right."""
    groups: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: -line.baseline):
        if groups and _are_level(max(groups[-1], key=lambda other: not _MARK.fullmatch(other.text)), line):
            groups[-1].append(line)
        else:
            groups.append([line])
    return [phrases(sorted(group, key=lambda line: line.left)) for group in groups]


def _are_level(above: Line, below: Line) -> bool:
    is_raised = above.size < below.size * 0.9 and _MARK.fullmatch(above.text)
    return above.baseline - below.baseline < (
        below.size * 0.6 if is_raised else min(above.size, below.size) * 0.45
    )


def join_row(row: Sequence[Line]) -> Line:
    is_reversed = all(_RIGHT_TO_LEFT.search(line.text) for line in row)
    return row[0] if len(row) == 1 else join(row[::-1] if is_reversed else row)


def drop(above: Sequence[Line], below: Sequence[Line]) -> float:
    """The distance between two rows."""
    return (above[0].baseline - below[0].baseline) / below[0].size
