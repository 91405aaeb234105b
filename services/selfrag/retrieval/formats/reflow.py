"""Rebuilding paragraphs and headings from printed lines, which are all that a PDF holds."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from selfrag.retrieval.formats.blocks import Builder

# Distances are in multiples of the font size.
_HEADING_SIZE = 1.15
_MAX_LEADING = 2.5  # Double spacing.
_TABULAR_WIDTH = 0.8  # For each character. Prose takes about 0.5, and a typewriter font 0.6.
_HEADING_LEVELS = 6

_BULLET = re.compile(r"[•◦▪●■‣]\s*")
_MARKER = re.compile(r"(?:[-–*]|\(?(?:\d{1,2}|[a-z])[.)])\s")
_STOP = re.compile(r"[.!?:。！？][\"”’)]?\Z")
_WORD = re.compile(r"\w+(?:-\w+)*")
_UNSPACED = re.compile(r"[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]")
_HYPHENATED_PREFIXES = {"self", "well", "non", "full", "half", "third", "long", "short", "cross"}


@dataclass(frozen=True)
class Line:
    """Positions are in points, from the page's bottom left corner."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_bold: bool


def write_pages(builder: Builder, pages: Sequence[Sequence[Line]]) -> None:
    sizes: Counter[float] = Counter()
    words: set[str] = set()
    bold = 0
    for line in (line for page in pages for line in page):
        sizes[line.size] += len(line.text)
        bold += len(line.text) * line.is_bold
        words.update(_WORD.findall(line.text.lower()))
    body = sizes.most_common(1)[0][0]
    larger = sorted((size for size in sizes if size >= body * _HEADING_SIZE), reverse=True)
    levels = {size: min(rank, _HEADING_LEVELS) for rank, size in enumerate(larger, start=1)}

    for number, lines in enumerate(pages, start=1):
        if len(lines) > 1 and lines[-1].text == str(number):
            lines = lines[:-1]
        for paragraph in _paragraphs(lines):
            text, level = _join(paragraph, words), levels.get(paragraph[0].size)
            if not level and bold * 2 < sizes.total() and _is_bold_heading(paragraph, body):
                level = _HEADING_LEVELS + 1
            if level and any(map(str.isalpha, text)) and not text.endswith((".", ",")):
                builder.add_heading(text, level, number)
            elif bullet := _BULLET.match(text):
                builder.add(text[bullet.end() :], "item", number)
            else:
                builder.add(text, "item" if _MARKER.match(text) else "paragraph", number)


def _is_bold_heading(paragraph: Sequence[Line], body: float) -> bool:
    line = paragraph[0]
    return len(paragraph) == 1 and line.is_bold and line.size >= body and not _is_tabular(line)


def _paragraphs(lines: Sequence[Line]) -> Iterator[Sequence[Line]]:
    drops = [(above.baseline - below.baseline) / below.size for above, below in pairwise(lines)]
    usual = sorted(drop for drop in drops if 0.9 < drop < _MAX_LEADING) or [1.2]
    leading = usual[len(usual) // 4]
    start = 0
    for index in range(1, len(lines)):
        width = max(line.right - line.left for line in lines[max(0, index - 3) : index + 2])
        in_list = bool(_MARKER.match(lines[start].text))
        if _breaks(lines[index - 1], lines[index], leading, width, in_list):
            yield lines[start:index]
            start = index
    if lines:
        yield lines[start:]


def _breaks(above: Line, below: Line, leading: float, width: float, in_list: bool) -> bool:
    stopped = bool(_STOP.search(above.text))
    drop = (above.baseline - below.baseline) / below.size
    if _BULLET.match(below.text) or (_MARKER.match(below.text) and (stopped or in_list)):
        return True
    if max(above.size, below.size) >= min(above.size, below.size) * _HEADING_SIZE:
        return True
    if _is_tabular(above) or _is_tabular(below):
        return True
    if below.text[0].islower() and not stopped:
        return False
    if stopped and below.is_bold and not above.is_bold:
        return True
    if drop > leading * 1.25 or (stopped and below.left - above.left > below.size * 0.8):
        return True
    # A line that had room for the next word was ended on purpose. Without a stop, more room is needed.
    room = width - (above.right - above.left)
    needed = (len(below.text.split()[0]) + 2) * below.size * 0.6
    return room > (needed if stopped else max(needed, width / 2))


def _is_tabular(line: Line) -> bool:
    spread = line.right - line.left > len(line.text) * line.size * _TABULAR_WIDTH
    return spread and " " in line.text and not _UNSPACED.search(line.text)


def _join(lines: Sequence[Line], words: set[str]) -> str:
    parts = []
    for above, below in pairwise(line.text for line in lines):
        if above[-1] in "-\xad" and above[-2:-1].isalnum():
            parts.append(above if _keeps_hyphen(above, below, words) else above[:-1])
        else:
            parts.append(above if _UNSPACED.match(above[-1]) and _UNSPACED.match(below) else above + " ")
    return "".join(parts) + lines[-1].text


def _keeps_hyphen(above: str, below: str, words: set[str]) -> bool:
    """Tell "full-/time" from "employ-/ment", by the document's own spelling where it shows one."""
    head, found = _WORD.findall(above)[-1].lower(), _WORD.match(below)
    if not found:
        return True
    tail = found[0].lower()
    if head + tail in words:
        return False
    is_compound = f"{head}-{tail}" in words or head in _HYPHENATED_PREFIXES or "-" in head + tail
    return is_compound or not (above[-2].isalpha() and (below[0].islower() or above[-2].isupper()))
