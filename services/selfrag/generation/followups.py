"""Makes a follow-up stand alone.

A wrong reading would get a confident answer to another question, so in doubt the question is unchanged.
"""

from collections.abc import Awaitable, Callable, Sequence

from selfrag.generation.claims import Resolver, without_pronoun
from selfrag.generation.ellipses import phrase_of, readings
from selfrag.text.passages import punctuated
from selfrag.text.words import stems
from selfrag.v1.question_pb2 import Question, Turn

# Given a question, its follow-up and the readings of that, picks one.
Chooser = Callable[[str, str, Sequence[str]], Awaitable[str]]

_TURN_CHARACTERS = 300
_MAX_FOLLOW_UPS = 4


async def expand_ellipsis(question: Question, choose: Chooser) -> str:
    """Give an elliptical follow-up the words that it leaves out. Several in a row build on each other."""
    earlier = [turn.text for turn in question.history if turn.role == "user"]
    chain = [*earlier[-_MAX_FOLLOW_UPS:], question.text]
    whole = [at for at, text in enumerate(chain) if not phrase_of(text)]
    if not whole:
        return question.text
    text, *follow_ups = chain[whole[-1] :]
    for follow_up in follow_ups:
        if not (options := readings(text, follow_up)):
            return question.text
        text = await choose(text, follow_up, options)
    return text


async def with_referent(question: str, history: Sequence[Turn], resolve: Resolver) -> str:
    """Replace the question's pronoun with its referent in the last exchange, if that adds a word."""
    before = " ".join(punctuated(turn.text[:_TURN_CHARACTERS]) for turn in history[-2:])
    named = await without_pronoun(before, question, resolve)
    return named if stems(named) - stems(question) else question
