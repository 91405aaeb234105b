"""A document's blocks, and the lead-ins that introduce its list items and table rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from selfrag.text.sentences import split_sentences

Kind = Literal["heading", "paragraph", "item", "row"]
Span = tuple[int, int]

_LINE = re.compile(r"([^\S\r\n]*+)([^\r\n]*)(?:\r\n?|\n|\Z)")
_LIST_MARKER = re.compile(r"(?:[-*+•◦▪]|\d{1,2}[.)])\s")
# Deeper nesting is flattened, which limits how many lead-ins an item can have.
_MAX_DEPTH = 8
_LEAD_IN_CHARACTERS = 600


@dataclass(frozen=True)
class Block:
    """A heading, paragraph, list item or table row: a span of the text, in code points."""

    start: int
    end: int
    section: tuple[str, ...] = ()
    """Outermost heading first. A heading's own path ends with itself."""
    page: int | None = None
    """From 1, where the format has pages."""
    kind: Kind = "paragraph"
    depth: int = 0
    """The number of lists that are open here. A table counts as a list of its rows."""


def plain_blocks(text: str) -> list[Block]:
    """Find the paragraphs and list items of a text that has no markup. Indentation nests the items."""
    blocks: list[Block] = []
    indents: list[int] = []
    previous = ""
    for found in _LINE.finditer(text):
        indent, line = len(found[1].expandtabs()), found[2].rstrip()
        start, end = found.start(2), found.start(2) + len(line)
        # A dash or a number may also open a line by an accident of wrapping.
        if _LIST_MARKER.match(line) and (indents or not previous or previous[-1] in ":.!?"):
            indents = [*(outer for outer in indents if outer < indent), indent][:_MAX_DEPTH]
            blocks.append(Block(start, end, kind="item", depth=len(indents)))
        elif line and previous:
            blocks[-1] = Block(blocks[-1].start, end, kind=blocks[-1].kind, depth=blocks[-1].depth)
        elif line:
            indents = []
            blocks.append(Block(start, end))
        previous = line
    return blocks


def parents(blocks: Sequence[Block]) -> Iterator[tuple[Block, ...]]:
    """Yield the blocks that introduce each block, outermost first.

    A list is introduced by the paragraph before it, and a nested list also by the item that holds it.
    """
    open_blocks: list[Block] = []
    for block in blocks:
        open_blocks = [
            outer for outer in open_blocks if outer.depth < block.depth and outer.section == block.section
        ]
        yield tuple(open_blocks[-_MAX_DEPTH:])
        if block.kind != "heading":
            open_blocks.append(block)


def lead_in(text: str, parent: Block) -> Span:
    """Return the span of the words that introduce a list: the last sentence of its parent."""
    offset = max(parent.start, parent.end - _LEAD_IN_CHARACTERS)
    start, end = split_sentences(text[offset : parent.end])[-1]
    return offset + start, offset + end
