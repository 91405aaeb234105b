"""Rebuilding paragraphs and headings from printed lines, which are all that a PDF holds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from selfrag.retrieval.formats.blocks import Builder
from selfrag.retrieval.formats.pdf.grid import Table, TextBox, continue_table, write_grid
from selfrag.retrieval.formats.pdf.lines import HEADING_SIZE, STOP, Line, main_size, phrases, words_of
from selfrag.text.sentences import split_sentences

# Distances are in multiples of the font size.
_MAX_LEADING = 2.5  # Double spacing.
_TABULAR_WIDTH = 0.8  # For each character. Prose takes about 0.5, and a typewriter font 0.6.
_HEADING_LEVELS = 6
_MAX_INTERRUPTIONS = 10
_MIN_WRAPPED_CHARACTERS = 30

_BULLET = re.compile(r"[•◦▪●■‣]\s*")
_MARKER = re.compile(r"(?:[-–*]|\(?(?:\d{1,2}|[a-z])[.)])\s")
_NOTE = re.compile(r"Note \w+: ")
_WORD = re.compile(r"\w+(?:-\w+)*")
_UNSPACED = re.compile(r"[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]")
_HYPHENATED_PREFIXES = {"self", "well", "non", "full", "half", "third", "long", "short", "cross"}


@dataclass
class _Paragraph:
    lines: list[Line]
    page: int


def write_pages(builder: Builder, pages: Mapping[int, Sequence[Line | Table]]) -> None:
    lines = {number: [item for item in items if isinstance(item, Line)] for number, items in pages.items()}
    cells = [
        x
        for items in pages.values()
        for t in items
        if isinstance(t, Table)
        for b in t.boxes()
        for x in b.lines
    ]
    typed = [line for number in lines if number not in builder.ocr_pages for line in lines[number]]
    every = [line for page in lines.values() for line in page]
    body = main_size(typed + cells) or main_size(every)
    # Sizes from OCR are estimates, which can be compared only within a page.
    for number in builder.ocr_pages:
        usual = main_size(lines[number])
        for line in lines[number]:
            line.size = body if line.size < usual * HEADING_SIZE * 1.15 else round(body * 1.5)
    # Tables are often in small type, which must not make the prose look like headings.
    prose = main_size(line for line in every if len(line.text) > _MIN_WRAPPED_CHARACTERS)
    body = max(body, min(prose, main_size(every)))
    words = {word for line in every for word in _WORD.findall(line.text.lower())}
    is_mostly_bold = sum(len(line.text) * (1 if line.is_bold else -1) for line in every + cells) >= 0
    larger = sorted({line.size for line in every if line.size >= body * HEADING_SIZE}, reverse=True)
    levels = {size: min(rank, _HEADING_LEVELS) for rank, size in enumerate(larger, start=1)}

    for block in _blocks(pages, body, builder.ocr_pages):
        if isinstance(block, Table):
            write_grid(builder, block)
            continue
        text, level = _join(block.lines, words), levels.get(block.lines[0].size)
        if not level and not is_mostly_bold and _is_bold_heading(block.lines, body):
            level = _HEADING_LEVELS + 1
        if level and any(map(str.isalpha, text)) and not text.endswith((".", ",")):
            builder.add_heading(text, level, block.page)
        elif bullet := _BULLET.match(text):
            builder.add(text[bullet.end() :], "item", block.page)
        else:
            builder.add(text, "item" if _MARKER.match(text) else "paragraph", block.page)


def _blocks(
    pages: Mapping[int, Sequence[Line | Table]], body: float, scanned: set[int]
) -> list[_Paragraph | Table]:
    blocks: list[_Paragraph | Table] = []
    last: _Paragraph | Table | None = None
    for number, items in pages.items():
        page: list[_Paragraph | Table] = []
        for is_line, run in groupby(items, key=lambda item: isinstance(item, Line)):
            group = list(run)
            if is_line:
                lines = [item for item in group if isinstance(item, Line)]
                page += [_Paragraph(list(paragraph), number) for paragraph in _paragraphs(lines)]
            else:
                page += [replace(t, pages=[number] * len(t.rows)) for t in group if isinstance(t, Table)]
        # Footnotes stand between the end of one page's text and the start of the next.
        ending = next(
            (b for b in reversed(page) if isinstance(b, Table) or b.lines[0].size > body * 0.92), None
        )
        if page and last and _continue(last, page[0], scanned):
            ending = last if ending is page[0] else ending
            del page[0]
        for block in page:
            # A table, a note or a side heading may also stand in the middle of a sentence.
            if not (isinstance(block, _Paragraph) and _resume(blocks, block, scanned)):
                blocks.append(block)
            elif ending is block:
                ending = None
        last = ending
    return blocks


def _resume(blocks: Sequence[_Paragraph | Table], paragraph: _Paragraph, scanned: set[int]) -> bool:
    """Continue the last paragraph in the same type, if something else broke its sentence."""
    first, recent = paragraph.lines[0], blocks[-_MAX_INTERRUPTIONS:]
    alike = [
        block for block in recent if isinstance(block, _Paragraph) and block.lines[-1].size == first.size
    ]
    if not alike or alike[-1] is blocks[-1] or not first.text[0].islower():
        return False
    return len(alike[-1].lines[-1].text) >= _MIN_WRAPPED_CHARACTERS and _continue(
        alike[-1], paragraph, scanned
    )


def _continue(last: _Paragraph | Table, first: _Paragraph | Table, scanned: set[int]) -> bool:
    """Move what goes on from the last page into its block, and tell whether that was all of `first`."""
    if isinstance(last, Table):
        if isinstance(first, Table):
            return continue_table(last, first)
        # One row does not look like a table until it is set under the columns of the last page.
        cells = phrases(words_of(first.lines))
        if len(first.lines) > 1 or len(cells) < 2:
            return False
        row = [TextBox([cell], cell.text) for cell in cells]
        return continue_table(last, Table([(x.left - 2, x.right + 2) for x in cells], [row], [first.page]))
    if isinstance(first, Table) or not _goes_on(last.lines, first.lines):
        return False
    # A block is cited by one page, which must show that it rests on OCR.
    if first.page in scanned and last.page not in scanned:
        last.page = first.page
    # Only the broken sentence moves, so that the rest is cited by its own page.
    while first.lines and not STOP.search(last.lines[-1].text):
        line = first.lines.pop(0)
        sentence, *rest = split_sentences(line.text) or [(0, len(line.text))]
        last.lines.append(replace(line, text=line.text[: sentence[1]]))
        if rest:
            first.lines.insert(0, replace(line, text=line.text[rest[0][0] :]))
            break
    return not first.lines


def _goes_on(before: Sequence[Line], after: Sequence[Line]) -> bool:
    above, below = before[-1], after[0]
    if STOP.search(above.text) or _BULLET.match(below.text) or _MARKER.match(below.text):
        return False
    if above.is_field or _is_tabular(above) or _is_tabular(below) or _differ_in_size(above, below):
        return False
    is_wrapped = len(above.text) >= _MIN_WRAPPED_CHARACTERS and above.is_bold == below.is_bold
    is_full = above.right - above.left > max(line.right - line.left for line in (*before, *after)) * 0.75
    return below.text[0].islower() or (is_wrapped and is_full)


def _differ_in_size(above: Line, below: Line) -> bool:
    return max(above.size, below.size) >= min(above.size, below.size) * HEADING_SIZE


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
    stopped = bool(STOP.search(above.text))
    drop = (above.baseline - below.baseline) / below.size
    if _BULLET.match(below.text) or (_MARKER.match(below.text) and (stopped or in_list)):
        return True
    if _differ_in_size(above, below) or above.is_field or below.is_field or _NOTE.match(below.text):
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
