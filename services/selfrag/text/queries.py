"""Builds search queries from a question. The generation service does the rewrites that need a model."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest

from selfrag.limits import QUESTION_CHARACTERS
from selfrag.text.passages import sentences_by_overlap
from selfrag.text.words import stems
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question, Turn

_CONTEXT_TURNS = 2
_CONTEXT_CHARACTERS = 200


def first_query(question: Question) -> str:
    """The question, followed by the last segment of the answer so far (Asai et al., 2023, algorithm 1)."""
    return " ".join([question.text, *question.prefix[-1:]])[:QUESTION_CHARACTERS]


def hop_query(question: Question, passage: Passage) -> str:
    """The words that the question and the passage's closest sentence do not share.

    They name what the question still needs, and what the sentence adds.
    """
    closest = next((sentence.text for sentence in sentences_by_overlap(question.text, passage)), "")
    shared = stems(question.text) & stems(closest)
    unshared = [word for word in f"{question.text} {closest}".split() if stems(word) - shared]
    return " ".join(unshared) or first_query(question)


def conversation_context(history: Iterable[Turn]) -> str:
    """The end of what the user said before, with which a follow-up is searched and judged."""
    said = [turn.text for turn in history if turn.role == "user"][-_CONTEXT_TURNS:]
    return " ".join(said)[-_CONTEXT_CHARACTERS:].strip()


def queries_with_context(query: str, context: str) -> list[str]:
    """A follow-up may depend on the turns before it or change the topic, so it is searched both ways."""
    queries = [query, f"{query} {context}"] if context else [query]
    return [text[:QUESTION_CHARACTERS] for text in queries]


def interleave(rankings: Iterable[Sequence[Passage]]) -> list[Passage]:
    """Take a passage from each query's results in turn. One that is found twice keeps its best scores."""
    found: dict[str, Passage] = {}
    for passage in filter(None, chain.from_iterable(zip_longest(*rankings))):
        first = found.setdefault(passage.id, passage)
        first.score = max(first.score, passage.score)
        first.similarity = max(first.similarity, passage.similarity)
    return list(found.values())
