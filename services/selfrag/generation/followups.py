"""Names what a follow-up's pronoun stands for."""

from collections.abc import Sequence

from selfrag.core.words import stems
from selfrag.generation.claims import Resolver, without_pronoun
from selfrag.runtime.passages import punctuated
from selfrag.v1.question_pb2 import Turn

_TURN_CHARACTERS = 300


async def with_referent(question: str, history: Sequence[Turn], resolve: Resolver) -> str:
    """Name what the question's pronoun stands for in the last exchange, unless the question already does."""
    before = " ".join(punctuated(turn.text[:_TURN_CHARACTERS]) for turn in history[-2:])
    named = await without_pronoun(before, question, resolve)
    return named if stems(named) - stems(question) else question
