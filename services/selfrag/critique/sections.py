"""Lays an excerpt out for a reader, a section of a document at a time, with its citations."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from selfrag.text.passages import Sentence, cite, punctuated
from selfrag.v1.passage_pb2 import Citation
from selfrag.v1.trace_pb2 import Candidate

_MARKER = re.compile(r"(?:[-–*+•◦▪]|\(?(?:\d+(?:\.\d+)*|[a-z]|[ivx]+)[.)])\s")


def lay_out(quoted: Sequence[Sentence], *, best_first: bool) -> list[Candidate]:
    """Sections come in the order in which they were chosen, or else in their document's order."""
    sections: dict[tuple[str, ...], list[Sentence]] = defaultdict(list)
    for sentence in quoted if best_first else sorted(quoted, key=lambda sentence: sentence.start):
        sections[sentence.passage.document_id, *sentence.passage.section].append(sentence)
    ordered = (sorted(section, key=lambda sentence: sentence.start) for section in sections.values())
    return [Candidate(text=_text(section), citations=_citations(section)) for section in ordered]


def _text(section: Sequence[Sentence]) -> str:
    first, passage = section[0], section[0].passage
    headings = [name for name in passage.section if name not in (passage.title, first.text)]
    if not headings and first.block.depth and passage.title:
        headings = [passage.title]  # Nothing else says what the list is a list of.
    text = punctuated(" > ".join(headings), ":") + "\n" if headings else ""
    text += _opening(first) + first.text
    for before, sentence in pairwise(section):
        if sentence.block == before.block or (
            sentence.start > sentence.block.start and _are_adjacent(before, sentence)
        ):
            text += " " if _are_adjacent(before, sentence) else " … "
        else:
            # Without the mark, two items from a longer list would read as all of it.
            text += "\n…" if before.block.depth and sentence.block.depth and _gap(before, sentence) else ""
            text += ("\n" if sentence.block.depth else "\n\n") + _opening(sentence)
        text += sentence.text
    return text


def _opening(sentence: Sentence) -> str:
    """The indent and bullet of a list item or table row."""
    if not sentence.block.depth:
        return ""
    return "  " * (sentence.block.depth - 1) + ("" if _MARKER.match(sentence.text) else "- ")


def _citations(section: Sequence[Sentence]) -> Iterator[Citation]:
    """Yield one citation for each unbroken stretch of a passage."""
    first = section[0]
    for sentence, following in zip(section, [*section[1:], None], strict=True):
        passage = first.passage
        if following and following.passage is passage and _are_adjacent(sentence, following):
            continue
        quote = (
            first.text
            if first is sentence
            else passage.text[first.start - passage.start : sentence.end - passage.start]
        )
        yield cite(passage, first.start, quote, [lead_in.text for lead_in in first.lead_ins])
        first = following or first


def _are_adjacent(before: Sentence, after: Sentence) -> bool:
    """Whether only white space lies between them, in a passage that holds both."""
    return before.end > after.passage.start and not _gap(before, after)


def _gap(before: Sentence, after: Sentence) -> str:
    """The words between them, as far as the later one's passage holds them."""
    passage = after.passage
    return passage.text[max(0, before.end - passage.start) : after.start - passage.start].strip()
