"""A parsed document, and the builder through which every format writes one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from selfrag.retrieval.formats.limits import check_text_length
from selfrag.text.structure import Block, Kind

# Anything longer is a paragraph that was styled as a heading.
_MAX_HEADING_CHARACTERS = 200
# Controls, soft hyphens, zero-width spaces, surrogates and non-characters.
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\ud800-\udfff\ufeff\ufffe\uffff]")
# What editors and printer drivers put in a file's title field by themselves.
_PLACEHOLDER_TITLE = re.compile(
    r"\(?(untitled( document)?|anonymous|(word )?document ?\d*)\)?"
    r"|microsoft \w+ - .*|.*\.(docx?|pdf|dvi|tex)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Parsed:
    """`text` is what is stored and quoted. The blocks cover all of it but the space between them."""

    title: str
    text: str
    blocks: tuple[Block, ...]
    warnings: tuple[str, ...] = ()
    """What could not be read, and why."""
    ocr_pages: frozenset[int] = frozenset()
    """The pages whose text was recognised from an image."""
    properties: Mapping[str, str] = field(default_factory=dict)
    """What the file says of itself, such as the fields of its front matter."""

    def rows(self) -> list[tuple[object, ...]]:
        """The blocks as they are stored."""
        return [(b.start, b.end, b.section, b.page, b.kind, b.depth) for b in self.blocks]


def one_line(text: str) -> str:
    """Drop invisible characters, and collapse each run of white space to one space."""
    return " ".join(_INVISIBLE.sub("", text).split())


class Builder:
    """Collects blocks, a blank line apart so that no sentence runs from one into the next."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.open_lists = 0
        self.warnings: list[str] = []
        self.ocr_pages: set[int] = set()
        self.properties: dict[str, str] = {}
        self._blocks: list[Block] = []
        self._levels: list[int] = []
        self._section: tuple[str, ...] = ()
        self._top_heading = ""

    def add(self, text: str, kind: Kind = "paragraph", page: int | None = None) -> None:
        self._append(one_line(text), kind, page)

    def add_preformatted(self, text: str) -> None:
        self._append(_INVISIBLE.sub("", text).strip(), "paragraph", None)

    def add_heading(self, text: str, level: int, page: int | None = None) -> None:
        text = one_line(text)
        if not 0 < len(text) <= _MAX_HEADING_CHARACTERS:
            self._append(text, "paragraph", page)
            return
        self.close_sections(level)
        self._levels.append(level)
        self._section += (text,)
        if level == 1 and not self._top_heading:
            self._top_heading = text
        self._append(text, "heading", page)

    def close_sections(self, level: int = 1) -> None:
        """End the open sections of this level and below."""
        self._levels = [outer for outer in self._levels if outer < level]
        self._section = self._section[: len(self._levels)]

    def build(self, title: str = "") -> Parsed:
        title = one_line(title)[:_MAX_HEADING_CHARACTERS]
        if not title or _PLACEHOLDER_TITLE.fullmatch(title):
            title = self._top_heading
        text, blocks = "\n\n".join(self.texts), tuple(self._blocks)
        return Parsed(title, text, blocks, tuple(self.warnings), frozenset(self.ocr_pages), self.properties)

    def _append(self, text: str, kind: Kind, page: int | None) -> None:
        if text:
            start = self._blocks[-1].end + 2 if self._blocks else 0
            check_text_length(start + len(text))
            self.texts.append(text)
            lists = self.open_lists
            depth = {"heading": 0, "paragraph": lists, "item": lists or 1, "row": lists + 1}[kind]
            self._blocks.append(Block(start, start + len(text), self._section, page, kind, depth))
