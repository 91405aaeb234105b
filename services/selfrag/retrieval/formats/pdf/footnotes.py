"""Writing raised marks so that they cannot be read as digits: "$25 (note 1)" and "10^6"."""

import re

from selfrag.retrieval.formats.pdf.grid import Table
from selfrag.retrieval.formats.pdf.lines import LOWERED, RAISED, Line, main_size

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_DIGITS = str.maketrans(_SUPERSCRIPTS, "0123456789")
_RAISED = re.compile(rf" ?{RAISED}(.*?){LOWERED}|([{_SUPERSCRIPTS}]+)")
_RAISED_NOTE = re.compile(rf"(?:{RAISED}\(?(\w+)\)?{LOWERED}|([{_SUPERSCRIPTS}]+)) ?")
_PLAIN_NOTE = re.compile(r"\(?(\d{1,3})[.)]? (?=[A-Z])")
_BASE_OF_POWER = re.compile(r"(?<![^\W\d])(?:[ckm]?m|ft|in|yd|s)\Z|[×x*] ?10\Z")


def name_marks(items: list[Line | Table]) -> list[Line | Table]:
    """A mark is a footnote's if the page has a note that starts with it."""
    lines = [item for item in items if isinstance(item, Line)]
    boxes = [box for item in items if isinstance(item, Table) for box in item.boxes()]
    texts = [line.text for line in lines] + [box.text for box in boxes]
    marks = {_mark(found) for text in texts for found in _RAISED.finditer(text, 1)}
    marks |= {part for mark in marks for part in mark.split(",")}
    largest = max((line.size for line in lines if _RAISED.search(line.text, 1)), default=main_size(lines))
    notes = set()
    for line in lines:
        found = _RAISED_NOTE.match(line.text) or (line.size < largest and _PLAIN_NOTE.match(line.text))
        if found and _mark(found) in marks:
            notes.add(_mark(found))
            line.text = f"Note {_mark(found)}: {line.text[found.end() :]}"
    for line in lines:
        line.text = _written(line.text, notes)
    for box in boxes:
        box.text = _written(box.text, notes)
    return items


def _mark(found: re.Match[str]) -> str:
    return next(filter(None, found.groups()), "").translate(_DIGITS).strip("(),")


def _written(text: str, notes: set[str]) -> str:
    def write(found: re.Match[str]) -> str:
        mark, before = _mark(found), text[: found.start()]
        if not before:
            return mark + " "
        if notes.issuperset(mark.split(",")) and not _BASE_OF_POWER.search(before):
            return f" (note {mark})"
        return found[0] if found[2] and not before[-1].isdigit() else "^" + mark

    return _RAISED.sub(write, text)
