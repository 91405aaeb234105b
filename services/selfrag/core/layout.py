"""The text that a Self-RAG checkpoint is trained on and prompted with (Asai et al., 2023)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from selfrag.core import tokens
from selfrag.core.tokens import TOKENS, Group


class Marker(str):
    """A reflection token or paragraph tag that is meant as one. The same string in other text is text."""


@dataclass(frozen=True)
class Layout:
    parts: tuple[str, ...]

    def render(self, defuse: Callable[[str], str]) -> str:
        return "".join(part if isinstance(part, Marker) else defuse(part) for part in self.parts)


def header(instruction: str, context: str = "") -> str:
    given = f"### Input:\n{context}\n\n" if context else ""
    return f"### Instruction:\n{instruction}\n\n{given}### Response:\n"


def opening(token: str, paragraph: str = "") -> tuple[str, ...]:
    """What the caller writes before a segment: its Retrieve token and, after a search, the passage."""
    if token != tokens.RETRIEVAL:
        return (Marker(token),)
    return (Marker(token), Marker(tokens.PARAGRAPH), paragraph, Marker(tokens.END_PARAGRAPH))


def judged(text: str, reflection_tokens: Sequence[str]) -> tuple[str, ...]:
    """What the model writes: IsRel, the segment, then IsSup and IsUse."""
    markers = [Marker(each) for each in reflection_tokens if each in tokens.MARKERS]
    relevance = [each for each in markers if each in TOKENS[Group.IS_REL]]
    return (*relevance, text, *(each for each in markers if each not in relevance))
