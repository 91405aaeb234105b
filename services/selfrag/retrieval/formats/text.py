"""Plain text, which is stored as it is."""

import re

from selfrag.retrieval.formats.blocks import Block, Kind, Parsed
from selfrag.retrieval.formats.limits import check_text_length
from selfrag.runtime.encoding import decode

_BLANK_LINE = re.compile(r"(?>\r\n?|\n)[^\S\r\n]*+[\r\n]|\Z")
_LIST_MARKER = re.compile(r"(?:[-*+•◦▪]|\d{1,2}[.)])\s")


def parse(data: bytes) -> Parsed:
    return parse_text(decode(data))


def parse_text(text: str) -> Parsed:
    """Keep `text` verbatim. Its blocks are its paragraphs."""
    check_text_length(len(text))
    blocks = []
    position = 0
    for gap in _BLANK_LINE.finditer(text):
        paragraph = text[position : gap.start()].lstrip()
        if paragraph:
            start = gap.start() - len(paragraph)
            kind: Kind = "item" if _LIST_MARKER.match(paragraph) else "paragraph"
            blocks.append(Block(start, start + len(paragraph.rstrip()), (), None, kind))
        position = gap.end()
    return Parsed("", text, tuple(blocks))
