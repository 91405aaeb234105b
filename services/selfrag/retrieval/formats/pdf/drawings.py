"""Reading what a page holds besides words: ruled lines and pictures."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from selfrag.retrieval.formats.pdf.lines import Box

# In points.
_MAX_RULE_WIDTH = 4.6
_MIN_RULE_LENGTH = 5
_MAX_FORM_DEPTH = 15


@dataclass
class Drawings:
    rules: list[Box] = field(default_factory=list)
    """Level and upright lines."""
    shade_edges: list[Box] = field(default_factory=list)
    """The tops and bottoms of shaded areas."""
    images: list[Box] = field(default_factory=list)
    segments: int = 0
    """The number of pieces in all paths. Text that was turned into outlines has many."""
    hidden_texts: int = 0
    texts: int = 0


def read_drawings(page: pdfium.PdfPage, quarters: int) -> Drawings:
    drawings = Drawings()
    items = (raw.FPDFPage_GetObject(page, index) for index in range(raw.FPDFPage_CountObjects(page)))
    _collect(drawings, items, pdfium.PdfMatrix().rotate(quarters * 90), 0)
    return drawings


def _collect(drawings: Drawings, items: Iterator[object], outer: pdfium.PdfMatrix, depth: int) -> None:
    own = raw.FS_MATRIX()
    for item in items:
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            drawings.texts += 1
            drawings.hidden_texts += (
                raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
            )
            continue
        raw.FPDFPageObj_GetMatrix(item, own)
        matrix = pdfium.PdfMatrix.from_raw(own).multiply(outer)
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            box = matrix.on_rect(0, 0, 1, 1)
            (drawings.rules if _is_rule(box) else drawings.images).append(box)
        elif kind == raw.FPDF_PAGEOBJ_PATH:
            drawings.segments += raw.FPDFPath_CountSegments(item)
            for box, is_filled in _shapes(item, matrix):
                if _is_rule(box):
                    drawings.rules.append(box)
                elif is_filled:
                    drawings.shade_edges += [(box[0], y, box[2], y) for y in box[1::2]]
        elif kind == raw.FPDF_PAGEOBJ_FORM and depth < _MAX_FORM_DEPTH:
            inner = [raw.FPDFFormObj_GetObject(item, at) for at in range(raw.FPDFFormObj_CountObjects(item))]
            _collect(drawings, iter(inner), matrix, depth + 1)


def _is_rule(box: Box) -> bool:
    width, length = sorted((box[2] - box[0], box[3] - box[1]))
    return width <= _MAX_RULE_WIDTH and length >= _MIN_RULE_LENGTH


def _shapes(path: object, matrix: pdfium.PdfMatrix) -> Iterator[tuple[Box, bool]]:
    """The box of each straight piece of a stroked path, or of each shape of a filled one, and which."""
    fill, is_stroked, x, y = ctypes.c_int(), ctypes.c_int(), ctypes.c_float(), ctypes.c_float()
    raw.FPDFPath_GetDrawMode(path, fill, is_stroked)
    shapes: list[list[tuple[float, float]]] = []
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        point, kind = matrix.on_point(x.value, y.value), raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_MOVETO or not shapes:
            shapes.append([])
        elif is_stroked.value and kind == raw.FPDF_SEGMENT_LINETO:
            yield _bounds([shapes[-1][-1], point]), False
        shapes[-1].append(point)
    if fill.value and not is_stroked.value:
        yield from ((_bounds(shape), True) for shape in shapes)


def _bounds(points: list[tuple[float, float]]) -> Box:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
