"""The text boxes, tables, charts and diagrams that the Office formats share."""

from contextlib import suppress

from selfrag.retrieval.formats.blocks import Builder, one_line
from selfrag.retrieval.formats.equations import equation_text, scripts
from selfrag.retrieval.formats.limits import check_table_size
from selfrag.retrieval.formats.number_formats import display_number
from selfrag.retrieval.formats.office import Element, Package, local_name
from selfrag.retrieval.formats.tables import Cell, write_table

GRAPHICS = ("chart", "diagramData")
TRUE = ("1", "true")


def paragraph_text(paragraph: Element) -> str:
    pieces = []
    for child in paragraph:
        text, style = equation_text(child), child.find("{*}rPr")
        if style is not None and text.strip():
            if text.isdigit() and float(style.get("baseline", "0").rstrip("%")) > 0:
                text = scripts("", text)
            if style.get("strike", "noStrike") != "noStrike":
                text = f"[deleted: {text}]"
        pieces.append(" " if local_name(child) == "br" else text)
    return one_line("".join(pieces))


def flat_text(element: Element) -> str:
    return " ".join(filter(None, map(paragraph_text, element.iter("{*}p"))))


def write_paragraphs(builder: Builder, element: Element) -> None:
    for paragraph in element.iter("{*}p"):
        builder.add(paragraph_text(paragraph))


def write_grid(builder: Builder, table: Element) -> None:
    has_header = any(style.get("firstRow") in TRUE for style in table.iterfind("{*}tblPr"))
    rows: list[list[Cell]] = []
    for source in table.iterfind("{*}tr"):
        row: list[Cell] = []
        for cell in source.iterfind("{*}tc"):
            if cell.get("hMerge") in TRUE and row:
                row.append(row[-1])
            elif cell.get("vMerge") in TRUE and rows and len(row) < len(rows[-1]):
                row.append(rows[-1][len(row)])
            else:
                runs = cell.findall(".//{*}r")
                is_bold = bool(runs) and all(run.find("{*}rPr[@b='1']") is not None for run in runs)
                row.append(Cell(flat_text(cell), is_bold))
        rows.append(row)
        check_table_size(len(row), len(row) * len(rows))
    write_table(builder, rows, expect_header=has_header)


def write_graphic(builder: Builder, package: Package, name: str) -> None:
    """Write a diagram's text, or a chart's titles and the figures that it plots."""
    root = package.xml(name)
    write_paragraphs(builder, root)
    for number, series in enumerate(root.iterfind(".//{*}ser"), start=1):
        label = " ".join(value.text or "" for value in series.iterfind("{*}tx//{*}v")) or f"Series {number}"
        categories = _points(series, "cat") or _points(series, "xVal")
        for index, value in (_points(series, "val") or _points(series, "yVal")).items():
            builder.add(f"{categories.get(index, '')}; {label}: {value}".removeprefix("; "), "row")


def _points(series: Element, axis: str) -> dict[str, str]:
    code = series.findtext(f"{{*}}{axis}//{{*}}formatCode")
    points: dict[str, str] = {}
    for point in series.iterfind(f"{{*}}{axis}//{{*}}pt"):
        index, text = point.get("idx", ""), point.findtext("{*}v") or ""
        with suppress(ValueError):
            text = display_number(float(text), code) if code else text
        points[index] = f"{text} {points.get(index, '')}".strip()  # Categories may have several levels.
    return points
