"""PowerPoint decks: every slide under its number and title, then its notes.

The XML is read directly, because python-pptx passes over diagrams and any shape that holds an equation.
"""

from collections.abc import Iterator
from zipfile import BadZipFile

from lxml import etree

from selfrag.retrieval.formats.blocks import Builder, Parsed
from selfrag.retrieval.formats.drawings import (
    GRAPHICS,
    flat_text,
    paragraph_text,
    write_graphic,
    write_grid,
    write_paragraphs,
)
from selfrag.retrieval.formats.office import Element, Package, local_name, reference

_MAX_TITLE_CHARACTERS = 150
_TITLES = ("title", "ctrTitle")
_REPEATED = ("sldNum", "sldImg", "dt", "ftr", "hdr")
# Shapes whose tops are this close stand side by side. It is a fifth of an inch.
_LINE_HEIGHT = 182_880


def parse(data: bytes) -> Parsed:
    package, builder = Package(data, "PPTX"), Builder()
    main = package.main_part("ppt/presentation.xml")
    parts = package.related(main, "slide")
    titles: dict[int, str] = {}
    footers: dict[str, None] = {}
    for number, entry in enumerate(package.xml(main).iterfind("{*}sldIdLst/{*}sldId"), start=1):
        try:
            part = parts[reference(entry)]
            slide = package.xml(part)
            titles[number] = _write_slide(builder, package, part, slide, number)
            footers |= {flat_text(shape): None for shape in slide.iter("{*}sp") if _role(shape) == "ftr"}
        except (KeyError, BadZipFile, etree.XMLSyntaxError):
            builder.warnings.append(
                f"Slide {number} was not read in full: a part of it is missing or damaged."
            )
    builder.close_sections()
    for footer in footers:
        builder.add(footer)
    # The title in a deck's properties is often its template's.
    return builder.build(titles.get(1, ""))


def _write_slide(builder: Builder, package: Package, part: str, slide: Element, number: int) -> str:
    """Write a slide, and return its title."""
    layouts = [package.xml(name) for name in package.related(part, "slideLayout").values()]
    shapes = [shape for tree in slide.iterfind("{*}cSld/{*}spTree") for shape in _shapes(tree, layouts)]
    title = next((flat_text(shape) for shape in shapes if _role(shape) in _TITLES), "")
    title = title if len(title) <= _MAX_TITLE_CHARACTERS else ""
    hidden = " (hidden)" if slide.get("show") in ("0", "false") else ""
    builder.add_heading(f"Slide {number}{hidden}: {title}".removesuffix(": "), 2)
    written = len(builder.texts)
    graphics = package.related(part, *GRAPHICS)
    for shape in shapes:
        if local_name(shape) == "graphicFrame":
            for content in shape.iterfind("{*}graphic/{*}graphicData/*"):
                if local_name(content) == "tbl":
                    write_grid(builder, content)
                elif graphic := graphics.get(reference(content) or reference(content, "dm")):
                    write_graphic(builder, package, graphic)
                else:
                    builder.warnings.append(f"Slide {number} has an embedded object that was not read.")
        elif _role(shape) not in _REPEATED and not (_role(shape) in _TITLES and flat_text(shape) == title):
            _write_text(builder, shape)
    if len(builder.texts) == written and slide.find(".//{*}blip") is not None:
        builder.warnings.append(f"Slide {number} shows only pictures, whose text was not read.")
    if package.related(part, "comments"):
        builder.warnings.append(f"Slide {number} has review comments, which were left out.")
    for name in package.related(part, "notesSlide").values():
        notes = [shape for shape in package.xml(name).iter("{*}sp") if _role(shape) not in _REPEATED]
        if any(map(flat_text, notes)):
            builder.add("Speaker notes:")
            for shape in notes:
                write_paragraphs(builder, shape)
    return title


def _shapes(group: Element, layouts: list[Element]) -> Iterator[Element]:
    """Yield a group's shapes from the top left, with each inner group's kept together."""
    members = [*group.iterfind("*"), *group.iterfind("{*}AlternateContent/{*}Choice[1]/*")]
    for shape in sorted(members, key=lambda shape: _position(shape, layouts)):
        if local_name(shape) == "grpSp":
            yield from _shapes(shape, layouts)
        elif local_name(shape) in ("sp", "graphicFrame"):
            yield shape


def _position(shape: Element, layouts: list[Element]) -> tuple[int, int]:
    """A placeholder that has not been moved stands where its layout puts it."""
    slot = _placeholder(shape)
    inherited = (
        other
        for layout in layouts
        for other in layout.iter("{*}sp")
        if slot and _placeholder(other).get("idx") == slot.get("idx")
    )
    for source in (shape, *inherited):
        for offset in (*source.iterfind("{*}xfrm/{*}off"), *source.iterfind("*/{*}xfrm/{*}off")):
            return round(float(offset.get("y", "0")) / _LINE_HEIGHT), int(float(offset.get("x", "0")))
    return 0, 0


def _placeholder(shape: Element) -> dict[str, str]:
    found = shape.find("*/{*}nvPr/{*}ph")
    return {} if found is None else {"type": found.get("type", "body"), "idx": found.get("idx", "0")}


def _role(shape: Element) -> str:
    return _placeholder(shape).get("type", "")


def _write_text(builder: Builder, shape: Element) -> None:
    counts: dict[int, int] = {}  # The last automatic number at each level.
    for paragraph in shape.iter("{*}p"):
        if not (text := paragraph_text(paragraph)):
            continue
        level = next((int(style.get("lvl", "0")) for style in paragraph.iterfind("{*}pPr")), 0)
        previous = counts.get(level)
        counts = {outer: count for outer, count in counts.items() if outer < level}
        for numbering in paragraph.iterfind("{*}pPr/{*}buAutoNum"):
            counts[level] = previous + 1 if previous else int(numbering.get("startAt", "1"))
            text = f"{counts[level]}. {text}"
        has_bullet = level in counts or paragraph.find("{*}pPr/{*}buChar") is not None
        is_item = has_bullet or (_role(shape) == "body" and paragraph.find("{*}pPr/{*}buNone") is None)
        builder.open_lists = level + 1 if is_item else 0
        builder.add(text, "item" if is_item else "paragraph")
    builder.open_lists = 0
