"""The text that a Self-RAG checkpoint is trained on and prompted with (Asai et al., 2023)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from selfrag.algorithm import tokens
from selfrag.algorithm.tokens import TOKENS, Group


class Marker(str):
    """A reflection token or paragraph tag of ours. The same characters in a user's text are escaped."""


@dataclass(frozen=True)
class Layout:
    parts: tuple[str, ...]

    def render(self, escape: Callable[[str], str]) -> str:
        return "".join(part if isinstance(part, Marker) else escape(part) for part in self.parts)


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
    markers = [Marker(token) for token in reflection_tokens if token in tokens.MARKERS]
    relevance = [marker for marker in markers if marker in TOKENS[Group.IS_REL]]
    return (*relevance, text, *(marker for marker in markers if marker not in relevance))
