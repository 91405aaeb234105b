"""A language model that a fine-tuning command prompts by itself."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager

from selfrag.errors import PreconditionError
from selfrag.finetune.training.rationales import Draft, Prompt, Teacher
from selfrag.generation import backends, budget
from selfrag.generation.engine import UNKNOWN, Chat
from selfrag.runtime.settings import Settings


@contextmanager
def open_teacher(settings: Settings) -> Iterator[Teacher]:
    """The model is called directly, since no gateway takes a prompt that holds the answer."""

    async def write(prompt: Prompt, texts: Sequence[str], most: int, opening: str = "") -> Draft:
        read: list[str] = []

        def build(_history: object, fitted: Sequence[str]) -> Chat:
            read[:] = fitted
            return Chat(prompt(fitted), opening)

        completion = await engine.complete(*await budget.fit(engine, build, (), texts, most))
        return Draft(opening + completion.text.replace(UNKNOWN, ""), completion.ended, read)

    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        try:
            engine = runner.run(stack.enter_async_context(backends.open_engine(settings)))
            description = runner.run(engine.describe())
            if description.markers:
                raise PreconditionError("the teacher must be an instruction model, not a Self-RAG checkpoint")
            yield Teacher(description.model, lambda *arguments: runner.run(write(*arguments)))
        finally:
            runner.run(stack.aclose())
