"""Markdown tables as one token each.

markdown-it's own rule makes four tokens of every cell, which take a thousand times the table's size,
and it drops the cells of a row that is longer than the header.
"""

import re
from collections.abc import Callable

from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_block.table import getLine

from selfrag.retrieval.formats.html_tables import PACKED_ROWS

_SEPARATOR = re.compile(r"(?<!\\)\|")
_MARKUP = re.compile(r"[\\`*_~\[<&]")


def table_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if not table(state, start, end, silent=True):
        return False
    if silent:
        return True
    outer, state.parentType = state.parentType, "table"
    terminators = state.md.block.ruler.getRules("blockquote")
    lines, line = [getLine(state, start)], start + 2
    while (
        line < end
        and state.sCount[line] >= state.blkIndent
        and not state.is_code_block(line)
        and getLine(state, line).strip()
        and not any(rule(state, line, end, True) for rule in terminators)
    ):
        lines.append(getLine(state, line))
        line += 1
    state.push("table", "table", 0).content = "\n".join(lines)
    state.parentType, state.line = outer, line
    return True


def table_html(content: str, render_inline: Callable[[str], str]) -> str:
    rows: list[str] = []
    for line in content.split("\n"):
        cells = _SEPARATOR.split(line.strip().removeprefix("|"))
        if not cells[-1]:
            cells.pop()
        texts = [cell.replace("\\|", "|").strip() for cell in cells]
        tag = "td" if rows else "th"
        row = (f"<{tag}>{render_inline(text) if _MARKUP.search(text) else text}</{tag}>" for text in texts)
        rows.append(f"<tr>{''.join(row)}</tr>".replace("\n", " "))
    packed = "\n".join(rows).replace("&", "&amp;").replace('"', "&quot;")
    return f'<table {PACKED_ROWS}="{packed}"></table>\n'
