"""HTML as the prose that a reader sees. Markdown and DOCX come through here too."""

import re
from collections.abc import Iterator

from lxml import etree

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.blocks import Builder, Parsed, one_line
from selfrag.retrieval.formats.equations import MATHML_LAYOUTS, SUPERSCRIPTS, mathml_text
from selfrag.retrieval.formats.html_elements import Element, integer, is_skipped
from selfrag.retrieval.formats.html_tables import is_layout, read_grid
from selfrag.retrieval.formats.limits import MAX_HTML_DEPTH
from selfrag.retrieval.formats.tables import write_table
from selfrag.text.encoding import decode

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div"),
    *("dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "main"),
    *("option", "p", "section", "summary", "table", "td", "th", "tr", *_HEADINGS),
}
# libxml2 drops what follows these, and browsers show it.
_DOCUMENT_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)


def parse(data: bytes) -> Parsed:
    builder = Builder()
    title = write_html(builder, decode(data))
    return builder.build(title)


def write_html(builder: Builder, markup: str) -> str:
    """Write the markup's text to the builder, and return the text of its <title>."""
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(_DOCUMENT_END.sub("", markup).encode(errors="replace") or b" ", parser)
    if root is None:
        return ""
    depth = 0
    for event, _ in etree.iterwalk(root, events=("start", "end")):
        depth += 1 if event == "start" else -1
        if depth > MAX_HTML_DEPTH:
            raise InvalidInputError(f"the content is nested over the limit of {MAX_HTML_DEPTH} levels")
    walker = _Walker(builder)
    walker.visit(root)
    walker.flush()
    return root.findtext("head/title") or ""


class _Walker:
    """Gathers inline text, and writes it out as a block at each block element's edge."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._inline: list[str] = []
        self._lists: list[int | None] = []  # Each open list's next number; None for bullets.
        self._marker = ""

    def flush(self) -> None:
        text = "".join(self._inline)
        self._inline.clear()
        if text.strip():
            self._builder.add(self._marker + text, "item" if self._lists else "paragraph")
            self._marker = ""

    def visit(self, element: Element) -> None:
        tag = element.tag
        if is_skipped(element):
            return
        if tag in _HEADINGS and element.find(".//p") is None:
            self.flush()
            self._builder.add_heading(_flat_text(element), _HEADINGS[tag])
        elif tag == "table" and not is_layout(element):
            self.flush()
            self._table(element)
        elif tag == "pre":
            self.flush()
            self._builder.add_preformatted("".join(_preformatted(element)))
        elif tag in ("ul", "ol"):
            self.flush()
            self._lists.append(integer(element, "start", 1) if tag == "ol" else None)
            self._builder.open_lists += 1
            self.contents(element)
            self.flush()
            self._builder.open_lists -= 1
            self._lists.pop()
        elif tag == "li" or tag in _BLOCKS:
            self.flush()
            if tag == "li" and self._lists and (number := self._lists[-1]) is not None:
                number = integer(element, "value", number)
                self._marker, self._lists[-1] = f"{number}. ", number + 1
            self.contents(element)
            self.flush()
            if tag == "li":
                self._marker = ""
        else:
            self._inline_element(element)

    def contents(self, element: Element) -> None:
        self._inline.append(element.text or "")
        for child in element:
            self.visit(child)
            self._inline.append(child.tail or "")

    def _inline_element(self, element: Element) -> None:
        tag, text = element.tag, element.text or ""
        if tag == "br":
            # A wrapped line may end in one <br>. Two make a paragraph.
            previous = element.getprevious()
            if previous is not None and previous.tag == "br" and not (previous.tail or "").strip():
                self.flush()
            self._inline.append(" ")
        elif tag == "sup" and not len(element) and re.fullmatch(r"[-+−]?[0-9]+", text):
            self._inline.append(text.translate(SUPERSCRIPTS))  # Otherwise 10⁶ would read as 106.
        elif tag == "math" and next(element.iter(*MATHML_LAYOUTS), None) is not None:
            self._inline.append(mathml_text(element).strip())
        elif tag in ("del", "s", "strike"):
            if struck := _flat_text(element):
                self._inline.append(f"[deleted: {struck}]")
        elif tag == "input" and element.get("type") == "checkbox":
            self._inline.append("[ ] " if element.get("checked") is None else "[x] ")
        else:
            self.contents(element)
            if tag == "button":
                self._inline.append(" ")

    def _table(self, table: Element) -> None:
        for caption in table.findall("caption"):
            self.visit(caption)
        write_table(self._builder, read_grid(table, _flat_text))


def _flat_text(element: Element) -> str:
    """Return an element's content on one line, with punctuation between its blocks."""
    if not len(element):
        return one_line(element.text or "")
    builder = Builder()
    walker = _Walker(builder)
    walker.contents(element)
    walker.flush()
    texts = [text if text[-1] in ".!?:;," else f"{text}," for text in builder.texts[:-1]]
    return one_line(" ".join(texts + builder.texts[-1:]))


def _preformatted(element: Element) -> Iterator[str]:
    yield "\n" if element.tag == "br" else element.text or ""
    for child in element:
        if not is_skipped(child):
            yield from _preformatted(child)
        yield child.tail or ""
