"""Parses Markdown by rendering it as HTML."""

import re

from lxml.html.defs import tags as html_tags
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.blocks import Builder, Parsed
from selfrag.retrieval.formats.front_matter import split_front_matter
from selfrag.retrieval.formats.html import write_html
from selfrag.retrieval.formats.limits import MAX_MARKDOWN_DEPTH, check_text_length
from selfrag.retrieval.formats.markdown_tables import table_html, table_rule
from selfrag.text.encoding import decode

# One # needs a capital after it, to leave "#1 priority" and "#general" alone.
_TIGHT_HEADING = re.compile(r"(#{2,6}(?=[^#\s])|#(?=[A-ZÀ-Þ]))(.*)")
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]*+)")
_CLOSING_TAG = re.compile(r"</([A-Za-z][\w-]*+)")
# Left open, these would swallow the rest of the document.
_RAW_TEXT_TAGS = {"script", "style", "title", "textarea", "iframe", "noscript", "nav", "svg", "del", "s"}


def parse(data: bytes) -> Parsed:
    source = decode(data)
    check_text_length(len(source))
    builder = Builder()
    builder.properties, source = split_front_matter(source)

    markdown = MarkdownIt("commonmark", {"maxNesting": MAX_MARKDOWN_DEPTH + 1})
    markdown.enable(["table", "strikethrough"])
    markdown.block.ruler.at("table", table_rule, {"alt": ["paragraph", "reference"]})
    markdown.block.ruler.after(
        "heading", "tight_heading", _tight_heading, {"alt": ["paragraph", "blockquote"]}
    )
    links: dict[str, object] = {}  # A table's cells may use the links that the document defines.
    tokens = markdown.parse(source, links)
    # markdown-it silently drops whatever lies below its own limit.
    if any(token.level >= MAX_MARKDOWN_DEPTH for token in tokens):
        raise InvalidInputError(f"the content is nested over the limit of {MAX_MARKDOWN_DEPTH} levels")
    closed = {name.lower() for name in _CLOSING_TAG.findall(source)}

    def render(tokens: list[Token]) -> str:
        _show_placeholders(tokens, closed)
        for token in tokens:
            if token.type == "table":
                token.type = "html_block"
                token.content = table_html(
                    token.content, lambda cell: render(markdown.parseInline(cell, links))
                )
        return str(markdown.renderer.render(tokens, markdown.options, links))

    write_html(builder, "<body>" + render(tokens))
    return builder.build(builder.properties.get("title", ""))


def _tight_heading(state: StateBlock, line: int, _end: int, silent: bool) -> bool:
    """Read `##Basic` as a heading. As a block rule, it never fires inside code."""
    found = _TIGHT_HEADING.match(state.src, state.bMarks[line] + state.tShift[line], state.eMarks[line])
    if not found or state.is_code_block(line):
        return False
    if not silent:
        tag = f"h{len(found[1])}"
        state.line = line + 1
        state.push("heading_open", tag, 1)
        inline = state.push("inline", "", 0)
        inline.content, inline.children = found[2].strip().rstrip("#"), []
        state.push("heading_close", tag, -1)
    return True


def _show_placeholders(tokens: list[Token], closed: set[str]) -> None:
    """Keep `<Employee Name>` and `List<String>` as text: they only look like tags."""

    def escape(tag: re.Match[str]) -> str:
        name = tag[1].lower()
        is_markup = name in closed or (name in html_tags and name not in _RAW_TEXT_TAGS)
        return tag[0] if is_markup else f"&lt;{tag[1]}"

    for token in tokens:
        for child in token.children or [token]:
            if child.type in ("html_inline", "html_block"):
                child.content = _OPENING_TAG.sub(escape, child.content)
