"""Writes an answer in Self-RAG's training layout, with its paragraphs and reflection tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.algorithm import tokens
from selfrag.algorithm.native_format import Marker, opening
from selfrag.text.control_tokens import control_token_escaper

# Breaks up reflection tokens in users' text, as generation does.
escape = control_token_escaper(tokens.MARKERS)


@dataclass(frozen=True)
class Part:
    """One segment. An abstention is an empty one under an irrelevant paragraph."""

    text: str
    paragraph: str | None = None
    """None means no retrieval. The same paragraph as in the previous part means Continue."""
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
            output += "".join(piece if isinstance(piece, Marker) else escape(piece) for piece in pieces)
            output += tokens.RELEVANT if part.relevant else tokens.IRRELEVANT
        text, previous = escape(part.text), part.paragraph
        if part.masked and text:
            masked.append((len(output), len(output) + len(text)))
        output += text + (part.support or "")
    return output + tokens.UTILITY[utility - 1], masked
