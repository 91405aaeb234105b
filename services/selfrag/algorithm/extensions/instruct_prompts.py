"""InstructRAG's prompts (Wei et al., 2024), which answering, synthesis and training share."""

import re
from collections.abc import Sequence
from typing import NamedTuple

FORMAT_VERSION = 1
"""The version of a file of rationales."""
RATIONALE_SEGMENTS = 3
"""A rationale may be this many times as long as one segment."""

_TASK = "Say which documents help, and explain step by step how they give the answer."
_MENTION = re.compile(r"\b[Dd]ocument (\d{1,3})\b")


class Document(NamedTuple):
    title: str
    text: str


class Demonstration(NamedTuple):
    question: str
    rationale: str


def instruction(
    question: str, documents: Sequence[Document], demonstrations: Sequence[Demonstration] = ()
) -> str:
    """`documents` come best first. As in the paper, a demonstration is shown without its documents."""
    shown = "".join(
        f"Question: {question}\nAnswer: {rationale}\n\n" for question, rationale in demonstrations
    )
    return f"{shown}{_listed(documents)}\n\nQuestion: {question}\n{_TASK}"


def synthesis(question: str, documents: Sequence[Document], answers: Sequence[str]) -> str:
    """Asks for the rationale of an answer that is known."""
    return f"{_listed(documents)}\n\nQuestion: {question}\nAnswer: {'; '.join(answers)}\n{_TASK}"


def without_numbers(sentence: str, documents: Sequence[Document]) -> str:
    """Name each document by its title, since the support critic never sees the numbers."""

    def named(mention: re.Match[str]) -> str:
        number = int(mention[1])
        if not 1 <= number <= len(documents):
            return mention[0]
        title = documents[-number].title
        return f'the text "{title}"' if title else "the text"

    return _MENTION.sub(named, sentence)


def _listed(documents: Sequence[Document]) -> str:
    """The best one stands last, next to the question."""
    return "\n\n".join(
        f"Document {number}{f' (Title: {title})' if title else ''}: {text}"
        for number, (title, text) in enumerate(reversed(documents), 1)
    )
