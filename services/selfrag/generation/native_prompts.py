"""Prompts for a Self-RAG checkpoint. A change here or in the layout changes VERSION."""

from collections.abc import Sequence
from string import ascii_uppercase

from selfrag.algorithm import native_format, tokens
from selfrag.algorithm.native_format import Layout
from selfrag.generation import prompts
from selfrag.generation.engine import Chat, Prompt
from selfrag.text.passages import as_paragraph
from selfrag.v1.generation_pb2 import Origin
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question, Turn

VERSION = prompts.version_of(__file__, native_format.__file__, prompts.__file__)


def segment(
    question: Question,
    origins: Sequence[Origin],
    opening: str | None,
    history: Sequence[Turn],
    kept: Sequence[str],
) -> Layout:
    """The answer so far as the model wrote it, then the `opening` token of the next segment.

    `kept` holds the paragraphs that fit, newest first. Older segments keep their text alone.
    """
    left = list(kept)
    parts: tuple[str, ...] = ()
    if opening:
        parts = native_format.opening(opening, left.pop(0) if opening == tokens.RETRIEVAL else "")
    for text, origin in reversed(list(zip(question.prefix, origins, strict=True))):
        if _searched(origin) and left:
            start = native_format.opening(tokens.RETRIEVAL, left.pop(0))
        elif _searched(origin):
            start = (native_format.Marker(tokens.RETRIEVAL),)
        else:
            start = native_format.opening(tokens.CONTINUE if origin.passages else tokens.NO_RETRIEVAL)
        parts = (*start, *native_format.judged(text, origin.reflection_tokens), *parts)
    return Layout((_header(question, history), *parts))


def instruction(prompt: Prompt) -> Layout:
    """A task that was worded for a chat model."""
    assert isinstance(prompt, Chat)
    return Layout(
        (native_format.header(prompt.user), *native_format.opening(tokens.NO_RETRIEVAL), prompt.reply)
    )


def paragraph(passages: Sequence[Passage]) -> str:
    """The model was trained on one paragraph for a segment, so joint evidence shares one."""
    return "\n\n".join(map(as_paragraph, passages))


def paragraphs(origins: Sequence[Origin]) -> list[str]:
    """The answer's paragraphs so far, newest first."""
    return [paragraph(origin.passages) for origin in reversed(origins) if _searched(origin)]


def _searched(origin: Origin) -> bool:
    return bool(origin.passages) and not origin.continued


def _header(question: Question, history: Sequence[Turn]) -> str:
    asked = prompts.conversation(history) + question.text
    if not question.choices:
        return native_format.header(asked)
    options = [
        f"{letter}: {choice}" for letter, choice in zip(ascii_uppercase, question.choices, strict=False)
    ]
    return native_format.header("Choose the best answer choice.", "\n".join([asked, *options]))
