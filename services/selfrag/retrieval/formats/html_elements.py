"""Checks whether an HTML element is shown, and reads its text and attributes."""

import re

from lxml import etree

Element = etree._Element

_SKIPPED_TAGS = {"title", "script", "style", "template", "noscript", "nav", "svg", "iframe", "annotation"}
_SKIPPED_ROLES = {"navigation", "search", "menu", "menubar"}
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_JUMP_LINK = re.compile(r"[¶#§↑^↩🔗]\ufe0e?|(?:skip|jump) to (?:main )?content", re.IGNORECASE)


def is_skipped(element: Element) -> bool:
    return (
        element.tag in _SKIPPED_TAGS
        or element.get("role") in _SKIPPED_ROLES
        or element.get("hidden") not in (None, "until-found")
        or bool(_HIDDEN_STYLE.search(element.get("style", "")))
        or _is_navigation_link(element)
    )


def _is_navigation_link(element: Element) -> bool:
    """A permalink mark, a "skip to content" link, or an entry in a list of translations."""
    if element.get("href", "").startswith("#"):
        return bool(_JUMP_LINK.fullmatch(all_text(element).strip()))
    return element.tag == "li" and is_only(element, "a[@hreflang][@lang]")


def is_only(element: Element, path: str) -> bool:
    """Whether the children that `path` selects hold all of the element's text."""
    selected = "".join("".join(map(all_text, element.findall(path))).split())
    return bool(selected) and selected == "".join(all_text(element).split())


def all_text(element: Element) -> str:
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)


def integer(element: Element, attribute: str, default: int) -> int:
    value = element.get(attribute)
    found = value and re.match(r"\s*([0-9]{1,18})", value)
    return int(found[1]) if found else default
