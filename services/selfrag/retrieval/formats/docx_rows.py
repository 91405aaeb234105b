"""Carries the plain rows of a long Word table past mammoth as text.

mammoth makes Python objects of all the XML, at some ten kilobytes a cell. So each run of plain rows
becomes a single cell, with marks where the cells and rows ended, and is unfolded in the HTML.
"""

from lxml import etree

from selfrag.retrieval.formats.office import Element, Package, local_name, setting

_UNFOLDED_ROWS = 50  # These hold the titles and the header, whose formatting matters.
# Unicode keeps these code points for a program's own use.
_PARAGRAPH, _CELL, _ROW = "\ufdd0", "\ufdd1", "\ufdd2"
_HTML = {_PARAGRAPH: "</p><p>", _CELL: "</p></td><td><p>", _ROW: "</p></td></tr><tr><td><p>"}
_CONTENT = ("tc", "p", "r", "t", "proofErr", "lastRenderedPageBreak", "bookmarkStart", "bookmarkEnd")
_PROPERTIES = ("trPr", "tblPrEx", "tcPr", "pPr", "rPr")
_MEANINGFUL = [
    f"{{*}}{tag}" for tag in ("gridSpan", "vMerge", "numPr", "strike", "vertAlign", "del", "tblHeader")
]


def read_folded(package: Package, name: str, numbered_styles: set[str]) -> Element:
    counts: dict[Element | None, int] = {}
    runs: dict[Element, list[str]] = {}  # By the row that stands for a run of rows: their texts.
    for element in package.stream(name, "{*}tr", "{*}document"):
        table = element.getparent()
        counts[table] = counts.get(table, 0) + 1
        if table is None or counts[table] <= _UNFOLDED_ROWS or not _is_plain(element, numbered_styles):
            continue
        text = _CELL.join(_PARAGRAPH.join(map(_text, cell.iter("{*}p"))) for cell in element.iter("{*}tc"))
        previous = element.getprevious()
        element.clear()
        if previous is not None and previous in runs:
            runs[previous].append(text)
            table.remove(element)
        else:
            runs[element] = [text]
    for row, texts in runs.items():
        inner = row
        for tag in ("tc", "p", "r", "t"):
            inner = etree.SubElement(inner, etree.QName(etree.QName(row).namespace, tag))
        inner.text = _ROW.join(texts)
    return element


def unfold(html: str) -> str:
    return html.translate(str.maketrans(_HTML))


def _is_plain(row: Element, numbered_styles: set[str]) -> bool:
    return (
        _holds_only_text(row)
        and next(row.iter(*_MEANINGFUL), None) is None
        and not any(setting(style, ".") in numbered_styles for style in row.iter("{*}pStyle"))
        # A table that is bold throughout must not seem to have a header of fifty rows.
        and any(run.find("{*}rPr/{*}b") is None for run in row.iter("{*}r"))
    )


def _holds_only_text(element: Element) -> bool:
    return all(
        (tag := local_name(child)) in _PROPERTIES or (tag in _CONTENT and _holds_only_text(child))
        for child in element
    )


def _text(paragraph: Element) -> str:
    return "".join(run.text or "" for run in paragraph.iter("{*}t"))
