"""Reading a page's words with pdfium."""

import ctypes
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from selfrag.retrieval.formats.pdf.lines import LEADER, Box, Line, join, turn

# pdfium puts \x02 or \ufffe in place of a hyphen that ends a line.
_REPLACEMENTS = str.maketrans(
    {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\uf0b7": "•", "\uf0a7": "•"}
    | dict.fromkeys("\x02\ufffe", "-")
)


@dataclass(frozen=True)
class PageText:
    words: list[Line]
    turned: list[Line]
    """Lines that run in another direction, such as stamps and upright column names."""
    quarters: int
    """The clockwise quarter turns that were made to bring most of the text upright."""


def read_words(page: pdfium.PdfTextPage) -> PageText:
    found = list(_words(page.raw, page.count_chars()))
    directions: Counter[int] = Counter()
    for word, degrees in found:
        directions[round(degrees / 90) % 4] += len(word.text)
    quarters = max(directions, key=directions.__getitem__, default=0)
    words, turned = [], []
    for degrees, group in groupby(found, key=lambda pair: pair[1]):
        run = [word for word, _ in group]
        if degrees == quarters * 90:
            words += run
            continue
        # Slanted text has no common baseline, so it is kept in one piece.
        for _, same in groupby(run, key=lambda word: degrees % 90 or round(word.baseline / word.size)):
            line = join(list(same))
            box = line.left, line.baseline, line.right, line.baseline + line.size / 2
            left, bottom, right, top = turn(box, quarters - round(degrees / 90))
            turned.append(Line(line.text, left, right, (bottom + top) / 2, line.size, order=line.order))
    return PageText(words, turned, quarters)


def _words(page: object, count: int) -> Iterator[tuple[Line, int]]:
    """Each word stands in the frame in which it is upright, and comes with its direction in degrees."""
    matrix, name = raw.FS_MATRIX(), ctypes.create_string_buffer(256)
    for order, (text, first, box, origin, follows_space) in enumerate(_runs(page, count)):
        # Many writers set the font at size 1 and scale it with the text matrix.
        raw.FPDFText_GetMatrix(page, first, matrix)
        scale = raw.FPDFText_GetFontSize(page, first)
        size = round(abs(scale) * math.hypot(matrix.c, matrix.d) * 2) / 2 or 1.0
        degrees = round(math.degrees(math.atan2(matrix.b * scale, matrix.a * scale)) / 15) * 15 % 360
        # The name is a better guide than the weight, which many fonts leave out. TeX's bold is "BX".
        raw.FPDFText_GetFontInfo(page, first, name, len(name), None)
        is_bold = b"bold" in name.value.lower() or b"CMBX" in name.value
        left, _, right, _ = turn(box, round(degrees / 90))
        baseline = turn((*origin, *origin), round(degrees / 90))[1]
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        if not (text := LEADER.sub(" ", text).strip()):
            continue
        yield (
            Line(text.translate(_REPLACEMENTS), left, right, baseline, size, is_bold, order, follows_space),
            degrees,
        )


def _runs(page: object, count: int) -> Iterator[tuple[str, int, Box, tuple[float, float], bool]]:
    """Split the characters at spaces and jumps. Give each run's first index, box, origin and spacing."""
    x, y, rect = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF()
    text, first, origin, follows_space, has_space = "", 0, (0.0, 0.0), True, True
    left = bottom = right = top = 0.0
    for index in range(count):
        character = chr(min(raw.FPDFText_GetUnicode(page, index), 0x10FFFF) or 0xFFFD)
        if character.isspace():
            # pdfium also breaks the line around a raised mark, where there is no space.
            has_space |= character not in "\r\n"
            if text:
                yield text, first, (left, bottom, right, top), origin, follows_space
            text = ""
            continue
        raw.FPDFText_GetCharOrigin(page, index, x, y)
        raw.FPDFText_GetLooseCharBox(page, index, rect)
        if text:
            # Characters go straight up or down in turned text, and in vertical Chinese and Japanese.
            is_off_baseline = abs(y.value - origin[1]) > 1 and (
                abs(x.value - origin[0]) > 1
                or (character.isascii() and abs(math.cos(raw.FPDFText_GetCharAngle(page, index))) > 0.5)
            )
            gap = max(rect.left - right, left - rect.right, rect.bottom - top, bottom - rect.top)
            if is_off_baseline or gap > min(top - bottom, right - left):
                yield text, first, (left, bottom, right, top), origin, follows_space
                text = ""
        if text:
            left, right = min(left, rect.left), max(right, rect.right)
            bottom, top = min(bottom, rect.bottom), max(top, rect.top)
        else:
            first, origin, follows_space, has_space = index, (x.value, y.value), has_space, False
            left, bottom, right, top = rect.left, rect.bottom, rect.right, rect.top
        text += character
    if text:
        yield text, first, (left, bottom, right, top), origin, follows_space
