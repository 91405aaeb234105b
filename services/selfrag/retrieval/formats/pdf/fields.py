"""Placing the values of form fields, which are stored apart from the page's text, by their labels."""

import ctypes
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from selfrag.retrieval.formats.blocks import one_line
from selfrag.retrieval.formats.pdf.lines import Box, Line, main_size, turn

_TICKED, _UNTICKED = "[x]", "[ ]"
_PASSWORD_FLAG = 1 << 13


@dataclass(frozen=True)
class Field:
    name: str
    value: str
    box: Box


def read_fields(page: pdfium.PdfPage, quarters: int) -> Iterator[Field]:
    rect = raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            raw.FPDFAnnot_GetRect(annotation, rect)
            (left, right), (bottom, top) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
            box = turn((left, bottom, right, top), quarters)
            if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
                continue
            # A form that has no fields is filled by typing over it.
            if kind == raw.FPDF_ANNOT_FREETEXT:
                yield Field("", _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"), box)
            elif kind == raw.FPDF_ANNOT_WIDGET and page.formenv:
                name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, page.formenv, annotation)
                name = name or _string(raw.FPDFAnnot_GetFormFieldName, page.formenv, annotation)
                yield Field(name, _value(page.formenv, annotation), box)
            elif kind == raw.FPDF_ANNOT_WIDGET:
                # Merging files often loses the list of fields, but each still holds its value.
                name, value = (_string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in (b"T", b"V"))
                yield Field(name, value, box)
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _value(form: object, annotation: object) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return _TICKED if raw.FPDFAnnot_IsChecked(form, annotation) else _UNTICKED
    if raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & _PASSWORD_FLAG:
        return ""
    # A list stores a code for the choice, and shows its label.
    chosen = [
        _string(raw.FPDFAnnot_GetOptionLabel, form, annotation, index)
        for index in range(raw.FPDFAnnot_GetOptionCount(form, annotation))
        if raw.FPDFAnnot_IsOptionSelected(form, annotation, index)
    ]
    return ", ".join(chosen) or _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(getter: Callable[..., int], *arguments: object) -> str:
    length = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (length // 2))()
    getter(*arguments, buffer, length)
    return one_line(bytes(buffer).decode("utf-16-le", "replace"))


def place_fields(fields: Sequence[Field], lines: list[Line]) -> None:
    """Write each value after its label. One without a label of its own, as in a table, stays in place."""
    size = main_size(lines) or 10
    printed = list(lines)
    labels = [_label(field, lines, fields) for field in fields]
    claims = Counter(labels)
    for field, label in zip(fields, labels, strict=True):
        if not field.value:
            continue
        left, bottom, right, top = field.box
        if label and claims[label] == 1 and any(map(str.isalpha, label.text)):
            is_tick = field.value in (_TICKED, _UNTICKED) and label.left > left
            name = label.text.rstrip("_.: ")
            name += "" if name.endswith("?") else ":"
            label.text = f"{field.value} {label.text}" if is_tick else f"{name} {field.value}"
            label.words, label.is_field, label.is_bold = (), True, False
        else:
            is_alone = not _level(field, printed) and not any(_is_in_line(field.box, f.box) for f in fields)
            is_named = is_alone and bool(field.name)
            text = f"{field.name}: {field.value}" if is_named else field.value
            baseline = max((bottom + top) / 2 - size * 0.3, top - size * 1.5)
            lines.append(Line(text, left + 1, right - 1, baseline, size, is_field=is_named))


def _level(field: Field, lines: Sequence[Line]) -> list[Line]:
    return [x for x in lines if field.box[1] - 2 <= x.centre[1] <= field.box[3] + 2 and x.text.strip("_. ")]


def _label(field: Field, lines: Sequence[Line], fields: Sequence[Field]) -> Line | None:
    left, bottom, right, top = field.box
    level = _level(field, lines)
    before = max((line for line in level if line.left < left + line.size), key=lambda x: x.left, default=None)
    after = min((line for line in level if line.left > left), key=lambda line: line.left, default=None)
    is_tick = field.value in (_TICKED, _UNTICKED)
    if is_tick and after and after.left - right < after.size * 2 and not after.text.endswith(":"):
        return after
    if before:
        # Words that go on past the field, as in "pay ____ a month", are not only its label.
        goes_on = after and after.text[0].islower() and after.left - right < after.size * 2
        return None if goes_on or before.right > right + before.size else before
    above = [x for x in lines if 0 < x.centre[1] - top < x.size * 2 and x.left < right and x.right > left]
    # A name above a stack of fields heads a column.
    below = (left, bottom - 6, right, bottom - 6)
    is_stacked = any(_overlaps(below, other.box) for other in fields)
    return None if is_stacked else min(above, key=lambda line: (line.baseline, line.left), default=None)


def _overlaps(first: Box, second: Box) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


def _is_in_line(first: Box, second: Box) -> bool:
    return first != second and abs(first[1] - second[1]) < 2
