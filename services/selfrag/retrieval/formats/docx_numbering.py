"""Word's automatic numbers, written into the text so that "clause 4.2" can be found and cited.

Word stores only the rules, and mammoth would restart every interrupted list at 1.
"""

import re
from dataclasses import dataclass

from lxml import etree
from roman import toRoman

_Element = etree._Element

_LEVELS = 9


@dataclass(frozen=True)
class _Level:
    start: int = 1
    style: str = "none"
    pattern: str = ""  # Such as "%1.%2", where %1 is the outermost level's count.


def write_numbers(document: _Element, numbering: _Element, styles: _Element | None) -> None:
    """Put each numbered paragraph's label in front of its text."""
    definitions = {
        _attribute(definition, "abstractNumId"): _levels(definition, "{*}lvl")
        for definition in numbering.iterfind("{*}abstractNum")
    }
    lists = {_attribute(number, "numId"): number for number in numbering.iterfind("{*}num")}
    by_id = {} if styles is None else {_attribute(s, "styleId"): s for s in styles.iterfind("{*}style")}
    counts: dict[str, dict[int, int]] = {}  # Lists that share a definition share their counters.
    started: set[tuple[str, int]] = set()

    for paragraph in list(document.iter("{*}p")):
        list_id, depth = _membership(paragraph, by_id)
        if list_id not in lists or paragraph.find("{*}pPr/{*}rPr/{*}del") is not None:
            continue
        definition = _value(lists[list_id], "abstractNumId")
        levels = definitions.get(definition, {}) | _levels(lists[list_id], "{*}lvlOverride/{*}lvl")
        level = levels.get(depth, _Level())
        count = counts[definition] = {at: n for at, n in counts.get(definition, {}).items() if at <= depth}
        count[depth] = count.get(depth, level.start - 1) + 1
        if (list_id, depth) not in started:
            started.add((list_id, depth))
            for override in lists[list_id].iterfind("{*}lvlOverride"):
                if _attribute(override, "ilvl") == str(depth):
                    count[depth] = int(_value(override, "startOverride") or count[depth])
        if level.style not in ("bullet", "none") and any(text.text for text in paragraph.iter("{*}t")):
            _prepend(paragraph, _label(level.pattern, levels, count) + " ")


def _attribute(element: _Element, name: str) -> str:
    return element.get(f"{{{etree.QName(element).namespace}}}{name}", "")


def _value(element: _Element, *path: str) -> str:
    found = element.find("/".join("{*}" + step for step in path))
    return "" if found is None else _attribute(found, "val")


def _levels(parent: _Element, path: str) -> dict[int, _Level]:
    return {
        int(_attribute(level, "ilvl") or 0): _Level(
            int(_value(level, "start") or 1), _value(level, "numFmt"), _value(level, "lvlText")[:100]
        )
        for level in parent.findall(path)[:_LEVELS]
    }


def _membership(paragraph: _Element, styles: dict[str, _Element]) -> tuple[str, int]:
    """The paragraph's list and level, from its own properties or those that it inherits."""
    source, parent, depth = paragraph, _value(paragraph, "pPr", "pStyle"), ""
    for _ in range(_LEVELS):  # Bounded, since styles can be based on each other in a circle.
        depth = depth or _value(source, "pPr", "numPr", "ilvl")
        if list_id := _value(source, "pPr", "numPr", "numId"):
            return list_id, int(depth or 0)
        if parent not in styles:
            break
        source = styles[parent]
        parent = _value(source, "basedOn")
    return "", 0


def _label(pattern: str, levels: dict[int, _Level], count: dict[int, int]) -> str:
    def spell(slot: re.Match[str]) -> str:
        depth = int(slot[1]) - 1
        level = levels.get(depth, _Level())
        return _spell(count.get(depth, level.start), level.style)

    return re.sub(r"%([1-9])", spell, pattern)


def _spell(number: int, style: str) -> str:
    if not 0 < number < 4000 or not style.endswith(("Letter", "Roman")):
        return f"{number:02}" if style == "decimalZero" else str(number)
    laps, letter = divmod(number - 1, 26)
    text = chr(ord("A") + letter) * (laps + 1) if style.endswith("Letter") else toRoman(number)
    return text if style.startswith("upper") else text.lower()


def _prepend(paragraph: _Element, text: str) -> None:
    namespace = etree.QName(paragraph).namespace
    run = etree.Element(f"{{{namespace}}}r")
    etree.SubElement(run, f"{{{namespace}}}t").text = text
    paragraph.insert(1, run)  # After the properties, which every numbered paragraph has.
