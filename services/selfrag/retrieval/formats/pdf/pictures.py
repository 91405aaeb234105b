"""Telling, without OCR, which pictures on a typed page may hold text of their own."""

from collections.abc import Sequence

import numpy as np
import pypdfium2 as pdfium

from selfrag.retrieval.formats.pdf.lines import Box, turn

_PIXELS = 800
_MIN_PAPER_SHARE = 0.7
_MIN_LINES = 2
_LINE_POINTS = range(4, 20)  # The height of a line of print.


def render(page: pdfium.PdfPage, quarters: int, pixels: int) -> tuple[np.ndarray, float]:
    """The page, turned clockwise, with so many pixels on its longer side, and the pixels to a point."""
    scale = pixels / max(page.get_size())
    rotation = (quarters * 90 - page.get_rotation()) % 360
    bitmap = page.render(scale=scale, rotation=rotation, draw_annots=False, may_draw_forms=False)
    return bitmap.to_numpy()[..., :3].copy(), scale


def crop(image: np.ndarray, scale: float, page: Box, box: Box) -> np.ndarray:
    """A view of the pixels in a box."""
    left, right = (max(round((x - page[0]) * scale), 0) for x in (box[0], box[2]))
    top, bottom = (max(round((page[3] - y) * scale), 0) for y in (box[3], box[1]))
    return image[top:bottom, left:right]


def looks_printed(page: pdfium.PdfPage, quarters: int, pictures: Sequence[Box], *, is_whole: bool) -> bool:
    """Whether a picture is mostly blank paper and, unless it is the whole page, its ink lies in lines."""
    image, scale = render(page, quarters, _PIXELS)
    for box in pictures:
        grey = crop(image, scale, turn(page.get_bbox(), quarters), box).mean(axis=2)
        paper = np.median(grey) if grey.size else 0
        if paper < 150 or (abs(grey - paper) < 25).mean() < _MIN_PAPER_SHARE:
            continue
        # A few dark pixels in every row are the rules of a table, or a frame.
        ink = (grey < paper - 40).mean(axis=1)
        is_inked = ink > np.percentile(ink, 30) + 0.02
        edges = np.flatnonzero(np.diff(is_inked, prepend=False, append=False))
        heights = edges[1::2] - edges[::2]
        lines = [height for height in heights if round(height / scale) in _LINE_POINTS]
        if is_whole or (len(lines) >= _MIN_LINES and sum(lines) > heights.sum() * 0.7):
            return True
    return False
