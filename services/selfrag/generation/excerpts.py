"""Shortens passages that are read together, since a CPU pays for every token of a prompt."""

from selfrag.core.words import stems
from selfrag.runtime.passages import sentences
from selfrag.v1.passage_pb2 import Passage

_CHARACTERS = 450


def excerpt(question: str, passage: Passage) -> str:
    """The sentences that share most words with the question, in their order."""
    pool, asked = sentences(passage), stems(question)
    shared = [sum(map(len, asked & stems(each.text))) for each in pool]
    kept, room = list[int](), _CHARACTERS
    for at in sorted(range(len(pool)), key=lambda at: -shared[at]):
        if not kept or len(pool[at].text) <= room:
            kept.append(at)
            room -= len(pool[at].text)
    return "\n\n".join(pool[at].text for at in sorted(kept))
