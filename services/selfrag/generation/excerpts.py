"""Shortens passages that are read together, since a CPU pays for every token of a prompt."""

from selfrag.text.passages import Sentence, sentences_by_overlap
from selfrag.v1.passage_pb2 import Passage

_CHARACTERS = 450


def excerpt(question: str, passage: Passage) -> str:
    """The sentences that share most words with the question, in their order."""
    kept, room = list[Sentence](), _CHARACTERS
    for sentence in sentences_by_overlap(question, passage):
        if not kept or len(sentence.text) <= room:
            kept.append(sentence)
            room -= len(sentence.text)
    return "\n\n".join(sentence.text for sentence in sorted(kept, key=lambda sentence: sentence.start))
