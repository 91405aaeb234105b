"""Training examples in Self-RAG's layout."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.algorithm import tokens
from selfrag.algorithm.native_format import Marker, opening

_MARKER = re.compile("|".join(map(re.escape, tokens.MARKERS)))


@dataclass(frozen=True)
class Part:
    """One segment. An abstention is an empty one under an irrelevant paragraph."""

    text: str
    paragraph: str | None = None
    """None is a segment without retrieval, and the same as the part before is Continue."""
    relevant: bool = True
    support: str | None = None
    """An IsSup token."""
    masked: bool = False
    """The loss skips the text, and still counts the reflection tokens around it."""


def render(parts: Sequence[Part], utility: int) -> tuple[str, list[tuple[int, int]]]:
    """Return the output, and the spans of it that are masked."""
    output, masked, previous = "", [], None
    for part in parts:
        if part.paragraph is None or part.paragraph == previous:
            output += tokens.NO_RETRIEVAL if part.paragraph is None else tokens.CONTINUE
        else:
            pieces = opening(tokens.RETRIEVAL, part.paragraph)
            output += "".join(piece if isinstance(piece, Marker) else defuse(piece) for piece in pieces)
            output += tokens.RELEVANT if part.relevant else tokens.IRRELEVANT
        text, previous = defuse(part.text), part.paragraph
        if part.masked and text:
            masked.append((len(output), len(output) + len(text)))
        output += text + (part.support or "")
    return output + tokens.UTILITY[utility - 1], masked


def defuse(text: str) -> str:
    """Break up reflection tokens in users' text, as generation does."""
    return _MARKER.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)


def is_held_out(key: str, share: float = 0.1) -> bool:
    return draw(f"held out {key}") < share


def draw(key: str) -> float:
    """A number from 0 to 1 that depends on the key alone, so a sample is the same on every run."""
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:6]) / 2**48
