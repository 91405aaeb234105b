"""A part of a document, arranged into headings, nested lists and text, with a quote marked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from selfrag.v1.documents_pb2 import Document
from selfrag.v1.passage_pb2 import Block

_MARKER = re.compile(r"([-*+•◦▪]|\w{1,4}[.)]|\d+(\.\d+)+)\s")


@dataclass
class Piece:
    kind: str
    depth: int
    before: str
    quote: str
    after: str
    opens_quote: bool
    has_marker: bool
    """Its text starts with its own number or bullet, as the document wrote it."""
    children: list["Piece"] = field(default_factory=list)


@dataclass(frozen=True)
class Excerpt:
    pieces: list[Piece]
    quote: str
    whole: bool


def excerpt(document: Document, margin: int, start: int = 0, end: int = 0) -> Excerpt:
    """Take the quote from `start` to `end`, with `margin` characters on each side."""
    text = document.text
    first, last = max(0, start - margin), min(len(text), end + margin)
    pieces: list[Piece] = []
    open_items: list[Piece] = []
    marked = False
    for block in _blocks(document, text):
        left, right = max(block.start, first), min(block.end, last)
        if left >= right:
            continue
        mark_start, mark_end = (min(max(at, left), right) for at in (start, end))
        before, quote, after = text[left:mark_start], text[mark_start:mark_end], text[mark_end:right]
        has_marker = bool(_MARKER.match(text, block.start))
        piece = Piece(block.kind, block.depth, before, quote, after, bool(quote) and not marked, has_marker)
        marked |= bool(quote)
        open_items = [item for item in open_items if block.kind != "heading" and item.depth < block.depth]
        (open_items[-1].children if open_items else pieces).append(piece)
        if block.kind == "item":
            open_items.append(piece)
    return Excerpt(pieces, text[start:end], whole=first == 0 and last == len(text))


def _blocks(document: Document, text: str) -> Iterator[Block]:
    """Yield the document's structure, and each stretch of text in between as one paragraph."""
    if not document.structure:
        yield Block(end=len(text), kind="paragraph")
        return
    at = 0
    for block in (*document.structure, Block(start=len(text), end=len(text))):
        between = text[at : block.start]
        if words := between.strip():
            start = at + between.index(words[0])
            yield Block(start=start, end=start + len(words), kind="paragraph")
        yield block
        at = block.end
