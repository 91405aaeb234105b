"""Makes a follow-up stand alone.

A wrong reading would get a sure answer to another question, so in doubt the question stays as it is.
"""

from collections.abc import Sequence

from selfrag.core.words import is_telling, stems, words
from selfrag.generation.claims import Resolver, without_pronoun
from selfrag.runtime.passages import punctuated
from selfrag.v1.question_pb2 import Question, Turn

# Such as "what about" or "can they", which only tie a follow-up to the turn before.
_LINKING_WORDS = 2
_POINTERS = stems("they them their this that these those there")
_TURN_CHARACTERS = 300


def is_faithful(rewritten: str, question: Question) -> bool:
    """Whether a rewrite keeps what was asked, and adds only what the conversation has said."""
    asked = words(question.text)
    kept = stems(" ".join(asked[min(_LINKING_WORDS, len(asked) - 1) :]))
    said, new = stems(" ".join([question.text, *(turn.text for turn in question.history)])), stems(rewritten)
    return bool(new) and not any(map(is_telling, (kept - new - _POINTERS) | (new - said)))


async def with_referent(question: str, history: Sequence[Turn], resolve: Resolver) -> str:
    """Name what the question's pronoun stands for in the last exchange, unless the question already does."""
    before = " ".join(punctuated(turn.text[:_TURN_CHARACTERS]) for turn in history[-2:])
    named = await without_pronoun(before, question, resolve)
    return named if stems(named) - stems(question) else question
