"""Parses Word documents by converting them to HTML."""

import re

import mammoth
from lxml import etree

from selfrag.retrieval.formats.blocks import Builder, Parsed, one_line
from selfrag.retrieval.formats.docx_numbering import write_numbers
from selfrag.retrieval.formats.docx_rows import read_folded, unfold
from selfrag.retrieval.formats.drawings import GRAPHICS, write_graphic
from selfrag.retrieval.formats.equations import equation_text
from selfrag.retrieval.formats.html import write_html
from selfrag.retrieval.formats.office import Element, Package, local_name, reference

# Numbered items carry Word's own numbers as text, so the HTML must not number them again.
_STYLE_MAP = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='Heading {level}'] => h{level}:fresh" for level in range(1, 7)),
        *(f"p:ordered-list({level}) => {'ul > li > ' * (level - 1)}ul > li:fresh" for level in range(1, 10)),
    ]
)
_MARGIN_PART = re.compile(r"word/(?:header|footer)\d*\.xml")
_PAGE_NUMBER = re.compile(r"(?:page)?[\d\W]*(?:of[\d\W]*)?", re.IGNORECASE)


def parse(data: bytes) -> Parsed:
    package, builder = Package(data, "DOCX"), Builder()
    main = package.main_part("word/document.xml")
    parts = {main: _prepare(builder, _numbered_body(package, main))}
    for name in package.related(main, "footnotes", "endnotes").values():
        if name in package.names:
            parts[name] = _prepare(builder, package.xml(name))
    converted = mammoth.convert_to_html(
        package.copy(parts),
        style_map=_STYLE_MAP,
        include_embedded_style_map=False,
        convert_image=lambda _image: [],
    )
    write_html(builder, unfold(converted.value))
    builder.close_sections()
    for name in package.related(main, *GRAPHICS).values():
        if name in package.names:
            write_graphic(builder, package, name)
    for line in _margin_lines(package):
        builder.add(line)
    return builder.build(package.title())


def _numbered_body(package: Package, main: str) -> Element:
    """The document's body, in which automatic numbers are plain text."""
    styles = package.xml("word/styles.xml") if "word/styles.xml" in package.names else None
    numbered = [] if styles is None else styles.iterfind("{*}style/{*}pPr/{*}numPr/../..")
    body = read_folded(package, main, {reference(style, "styleId") for style in numbered})
    if "word/numbering.xml" in package.names:
        write_numbers(body, package.xml("word/numbering.xml"), styles)
    return body


def _prepare(builder: Builder, root: Element) -> bytes:
    """Rewrite what mammoth would drop as what it reads, and warn of the rest."""
    word = f"{{{etree.QName(root).namespace}}}"
    for tag in ("{*}oMathPara", "{*}oMath"):
        for equation in list(root.iter(tag)):
            following = equation.getnext()
            is_followed = following is not None and local_name(following).startswith("oMath")
            text = equation_text(equation) + ("; " if is_followed else "")
            equation.clear()
            equation.tag = f"{word}r"
            etree.SubElement(equation, f"{word}t").text = text
    etree.strip_tags(root, *(word + tag for tag in ("fldSimple", "dir", "bdo", "ruby", "rubyBase")))
    for drawing in list(root.iter(f"{word}drawing")):
        # mammoth reads a text box only in its older form, which Word adds as a fallback.
        if next(drawing.iterancestors("{*}AlternateContent"), None) is None and (
            boxes := drawing.findall(".//{*}txbxContent")
        ):
            drawing.tag, drawing[:] = f"{word}pict", boxes
    if objects := sum(1 for _ in root.iter("{*}OLEObject", "{*}altChunk")):
        builder.warnings.append(
            f"Embedded objects, such as workbooks or old-style equations, were not read: {objects:,}."
        )
    if comments := sum(1 for _ in root.iter("{*}commentReference")):
        builder.warnings.append(
            f"Review comments were left out, since they are not the document's text: {comments:,}."
        )
    return etree.tostring(root, encoding="utf-8")


def _margin_lines(package: Package) -> list[str]:
    """Each distinct line of the page headers and footers, which mammoth leaves out."""
    lines = (
        one_line("".join(run.text or " " for run in paragraph.iter("{*}t", "{*}tab", "{*}br")))
        for name in sorted(filter(_MARGIN_PART.fullmatch, package.names))
        for paragraph in package.xml(name).iter("{*}p")
    )
    return [line for line in dict.fromkeys(lines) if not _PAGE_NUMBER.fullmatch(line)]
