"""Fits a prompt into the model's window before the call, so that no server cuts or refuses it."""

from collections.abc import Callable, Sequence

from selfrag.errors import InvalidInputError
from selfrag.generation.engine import Engine, Prompt
from selfrag.v1.question_pb2 import Turn

Build = Callable[[Sequence[Turn], Sequence[str]], Prompt]

# Older turns cost more time than they add to an answer.
_HISTORY_CHARACTERS = 2_000
_SHORTEST_PASSAGE = 80


async def fit(
    engine: Engine, build: Build, history: Sequence[Turn], passages: Sequence[str], max_new_tokens: int
) -> tuple[Prompt, int]:
    """Return the prompt, and how many tokens may follow it.

    The oldest turns are dropped first, then the weakest passages, then the end of the best one. The question
    is never cut.
    """
    described = await engine.describe()
    max_new_tokens = min(max_new_tokens, described.window // 2)
    room = min(described.window - max_new_tokens, described.max_input or described.window)
    turns, texts = _recent(history), list(passages)
    while (count := await engine.count_tokens(prompt := build(turns, texts))) > room:
        if turns:
            del turns[0]
        elif len(texts) > 1:
            del texts[-1]
        elif texts and len(texts[0]) > _SHORTEST_PASSAGE:
            texts[0] = texts[0][: int(len(texts[0]) * min(0.9, room / count))]
        else:
            raise InvalidInputError(
                f"the prompt needs {count} tokens and the model has room for {room}; "
                "shorten the question, or serve a model with a larger window"
            )
    return prompt, max_new_tokens


def _recent(history: Sequence[Turn]) -> list[Turn]:
    turns: list[Turn] = []
    left = _HISTORY_CHARACTERS
    for turn in reversed(history):
        text = turn.text[: _HISTORY_CHARACTERS // 4]
        if (left := left - len(text)) < 0:
            break
        turns.insert(0, Turn(role=turn.role, text=text))
    return turns
