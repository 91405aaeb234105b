"""Recognising the text in a picture of a page, with the PP-OCR models that come in RapidOCR's wheel."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import Any

import cv2
import numpy as np
import pypdfium2 as pdfium
from rapidocr import RapidOCR

from selfrag.retrieval.formats.pdf.lines import Box, Line, turn
from selfrag.retrieval.formats.pdf.pictures import crop, render

_PIXELS = 1_760  # On the longer side, which is 160 to the inch on letter paper.
_SLANTS = sorted((step / 5 for step in range(-25, 26)), key=abs)  # In degrees.
_MIN_LINE_CONFIDENCE = 0.7
_UPRIGHT_CONFIDENCE = 0.85
_INK_CONTRAST = 50  # Of 255.
_MIN_SIDEWAYS = 50  # In pixels. A single upright digit is also taller than it is wide.
_GUTTER_OF_HEIGHT = 0.6
_SIZE_OF_HEIGHT = 0.7  # The detector leaves a margin around each line.
_HEADING_HEIGHT = 1.45  # Heights vary with the letters, so only a much taller line is larger type.


@dataclass(frozen=True)
class Recognised:
    lines: list[Line]
    illegible: int
    """The number of lines that were left out."""


@cache
def _engine() -> Any:
    cv2.setNumThreads(1)
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.text_score": 0.0,
            # Whole pages are turned instead, which also puts their lines in order.
            "Global.use_cls": False,
            # By default a narrow page is enlarged until it is wide, without bound on its memory.
            "Det.limit_type": "max",
            # A batch is padded to its longest line, which wastes time on one thread.
            "Rec.rec_batch_num": 1,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
        }
    )


def recognise(page: pdfium.PdfPage, quarters: int, typed: list[Line]) -> Recognised:
    """Read the page, turned clockwise by `quarters`, except for the lines that are typed on it."""
    box = turn(page.get_bbox(), quarters)
    image, scale = render(page, quarters, _PIXELS)
    for line in typed:
        cover = line.left - 1, line.baseline - line.size * 0.3, line.right + 1, line.baseline + line.size
        crop(image, scale, box, cover)[:] = 255
    found = _read(image)
    if found and _confidence(found) < _UPRIGHT_CONFIDENCE:
        is_sideways = sum(map(_is_sideways, (corners for corners, _, _ in found))) * 2 > len(found)
        others = [_read(np.rot90(image, turns)) for turns in ((1, 3) if is_sideways else (2,))]
        found = max(found, *others, key=_confidence)
    legible = [(corners, text) for corners, text, score in found if score >= _MIN_LINE_CONFIDENCE]
    # A speck or a hole is often read as a character or two.
    illegible = sum(score < _MIN_LINE_CONFIDENCE and len(text) > 2 for _, text, score in found)
    has_words = any(len(text.strip()) > 2 for _, text in legible)
    return Recognised(_lines(legible, scale, box) if has_words else [], illegible)


def _read(image: Any) -> list[tuple[Any, str, float]]:
    image = _straighten(np.ascontiguousarray(image))
    result = _engine()(image, use_det=True)
    texts = getattr(result, "txts", None)
    found = zip(result.boxes, texts, result.scores, strict=True) if texts else ()
    return [piece for line in found for piece in _pieces(image, *line)]


def _pieces(image: Any, corners: Any, text: str, score: float) -> Iterator[tuple[Any, str, float]]:
    """Fit a line to its ink, and part it at wide gaps: the detector runs across narrow gutters."""
    (left, top), (right, bottom) = corners.min(axis=0).astype(int), corners.max(axis=0).astype(int)
    height = math.dist(corners[0], corners[3])
    middle = image[top + (bottom - top) // 4 : bottom - (bottom - top) // 4, left:right].mean(axis=2)
    ink = left + np.flatnonzero((abs(middle - np.median(middle)) > _INK_CONTRAST).any(axis=0))
    if _is_sideways(corners) or not ink.size:
        yield corners, text, score
        return
    runs = np.split(ink, np.flatnonzero(np.diff(ink) > height * _GUTTER_OF_HEIGHT) + 1)
    for run in runs:
        if len(runs) > 1:
            margin = round(height / 4)
            piece = _engine()(image[top:bottom, max(run[0] - margin, 0) : run[-1] + margin], use_det=False)
            text, score = piece.txts[0], piece.scores[0]
        fitted = corners.copy()
        fitted[:, 0] = run[0], run[-1], run[-1], run[0]
        if text.strip():
            yield fitted, text, score


def _straighten(image: Any) -> Any:
    """Paper is rarely fed straight. Undo the slant at which the ink gathers into the fewest rows."""
    ys, xs = np.nonzero(image[::2, ::2].max(axis=2) < 160)

    def sharpness(degrees: float) -> float:
        rows = np.round(ys - xs * math.tan(math.radians(degrees))).astype(int)
        return float(np.square(np.bincount(rows - rows.min(initial=0)), dtype=float).sum())

    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), max(_SLANTS, key=sharpness), 1)
    return cv2.warpAffine(image, matrix, (width, height), flags=cv2.INTER_CUBIC, borderValue=(255, 255, 255))


def _is_sideways(corners: Any) -> bool:
    return math.dist(corners[0], corners[3]) > max(math.dist(corners[0], corners[1]) * 1.5, _MIN_SIDEWAYS)


def _confidence(found: list[tuple[Any, str, float]]) -> float:
    sure = sum(score * len(text) for corners, text, score in found if not _is_sideways(corners))
    return sure / max(sum(len(text) for _, text, _ in found), 1)


def _lines(found: list[tuple[Any, str]], scale: float, page: Box) -> list[Line]:
    boxes = [corners / scale for corners, _ in found]
    heights = [math.dist(box[0], box[3]) for box in boxes]
    usual = median(heights)
    lines: list[Line] = []
    for box, height, (_, text) in zip(boxes, heights, found, strict=True):
        size = round((height if height > usual * _HEADING_HEIGHT else usual) * _SIZE_OF_HEIGHT) or 1
        left, right = page[0] + box[:, 0].min(), page[0] + box[:, 0].max()
        baseline = page[3] - box[:, 1].mean() - size * 0.3
        lines.append(Line(text.strip(), float(left), float(right), float(baseline), size, order=len(lines)))
    return lines
