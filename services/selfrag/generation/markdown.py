"""Cuts a draft into the pieces that are judged one at a time, and keeps the layout between them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from selfrag.text.sentences import split_sentences
from selfrag.text.words import words

# A fenced block of code, or else one line.
_BLOCK = re.compile(r"^([ \t]*)(```|~~~).*?(?:^[ \t]*\2[ \t]*$|\Z)|^[^\n]+", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(r"[ \t]*(?:>[ \t]*)*(?:(?:[-*+•]|\d{1,3}[.)])[ \t]+)?")
# An opening is shown as it is, so it may hold only list markers, rules and the line under a table's header.
_NO_LAYOUT = re.compile(r"[^\s\d.)*+•>|:=_-]")
_HEADING = re.compile(r"#{1,6}\s.*|\*\*[^*]+\*\*:?")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()\s]*\)")
_MARKUP = re.compile(r"^#{1,6}\s|^(?:```|~~~).*$|\*+|`|__", re.MULTILINE)
_ATTRIBUTION = re.compile(
    r"(?:according to|based on) (?:the )?(?:\w+ ){0,2}?"
    r"(?:documents?|passages?|context|text|information)\b[^,]{0,24}, ",
    re.IGNORECASE,
)
# A sentence boundary is certain only after this many words of the next sentence.
_LOOKAHEAD_WORDS = 3


@dataclass(frozen=True)
class Piece:
    """A sentence, a heading, a table row or a block of code."""

    opening: str
    """The white space and list marker before it."""
    text: str
    lead_in: str = ""
    """For the first sentence of a list item or table row: the words that introduce it."""

    @property
    def claim(self) -> str:
        return " ".join(filter(None, [plain(self.lead_in), plain(self.text)]))


def pieces(draft: str, *, ended: bool) -> list[Piece]:
    """Return the pieces that more text cannot change. Once the draft has `ended`, that is all of them."""
    found = list(_pieces(draft))
    if ended or not found:
        return found
    return found[: -1 if len(found[-1].text.split()) >= _LOOKAHEAD_WORDS else -2]


def _pieces(draft: str) -> Iterator[Piece]:
    written = 0
    # For each list that is open, the indent of the line that introduces it, and its last sentence.
    lead_ins: list[tuple[int, str]] = []
    for block in _BLOCK.finditer(draft):
        marker = _MARKER.match(block[0])
        assert marker
        body, start = block[0][marker.end() :].rstrip(), block.start() + marker.end()
        if not words(body):
            continue  # A rule, or the line under a table's header, joins the next opening.
        is_row = body.startswith("|")
        is_item = bool(marker[0].strip(" \t>")) or (
            is_row and "|" in draft[written : block.start()] + _last(lead_ins)
        )
        indent = len(marker[0]) - len(marker[0].lstrip()) if is_item else -1
        lead_ins = [outer for outer in lead_ins if outer[0] < indent]
        whole = block[2] or is_row or _HEADING.fullmatch(body)
        for first, last in [(0, len(body))] if whole else split_sentences(body):
            text = body[first:last]
            yield Piece(
                _NO_LAYOUT.sub("", draft[written : start + first]), text, "" if first else _last(lead_ins)
            )
            written = start + last
        if is_row or _HEADING.fullmatch(body) or plain(text).endswith(":"):
            lead_ins.append((indent, text))


def _last(lead_ins: list[tuple[int, str]]) -> str:
    return lead_ins[-1][1] if lead_ins else ""


def plain(text: str) -> str:
    """The words alone: no markup, and no opening such as "According to the documents,"."""
    return _ATTRIBUTION.sub("", _MARKUP.sub("", _LINK.sub(r"\1", text))).strip()
