"""What every server's engine shares: learning what is served, and reading a stream of tokens."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from selfrag.errors import InvalidInputError, PreconditionError, UnavailableError
from selfrag.generation.engine import Chat, Completion, Description, Prompt, Token, Until, text_of
from selfrag.generation.servers.connection import Connection, RefusedError
from selfrag.runtime.settings import GenerationSettings

# A rollout swaps the model behind an address, and the record must name the one that answered.
REFRESH_SECONDS = 5
_COMMON_LIMITS = (20, 10, 5, 1, 0)
# Added to every limit for a model that thinks although it was asked not to.
_THINKING_TOKENS = 2048
_THINK, _END_THINK = "<think>", "</think>"
_PROBE_TOKENS = 4


@dataclass(frozen=True)
class ServedModel:
    """What a server says of itself."""

    name: str
    window: int
    revision: str | None = None
    max_input: int | None = None


@dataclass(frozen=True)
class Chunk:
    tokens: Sequence[Token] = ()
    ended: bool | None = None
    """Set once the reply is whole: whether the model ended it. A token that did so has no text."""
    input_tokens: int | None = None
    thinking: bool = False
    """The server sent reasoning, apart from the reply."""


class RemoteEngine(ABC):
    def __init__(self, connection: Connection, settings: GenerationSettings) -> None:
        self._connection = connection
        self._settings = settings
        self._lock = asyncio.Lock()
        self._known: tuple[ServedModel, Description] | None = None
        self._checked = -math.inf
        self._thinking_tokens = 0
        self._encoder_decoder = False

    @abstractmethod
    async def _inspect(self) -> ServedModel: ...

    @abstractmethod
    async def _detect_prompt_format(self) -> Mapping[int, str]:
        """Find out how to prompt the model, and return its markers if it is a Self-RAG checkpoint."""

    @abstractmethod
    async def _count(self, prompt: Prompt) -> int: ...

    @abstractmethod
    def _stream(self, prompt: Prompt, max_new_tokens: int, top: int) -> AsyncGenerator[Chunk]: ...

    async def describe(self) -> Description:
        if self._known and time.monotonic() - self._checked < REFRESH_SECONDS:
            return self._known[1]
        # One call checks again, and the others go on with what is known meanwhile.
        self._checked = time.monotonic()
        served = await self._connection.call(self._inspect)
        async with self._lock:
            if self._known is None or self._known[0] != served:
                self._known = None
                self._known = served, await self._probe(served)
            return self._known[1]

    async def count_tokens(self, prompt: Prompt) -> int:
        await self.describe()
        return await self._connection.call(partial(self._count, prompt))

    async def complete(self, prompt: Prompt, max_new_tokens: int, until: Until | None = None) -> Completion:
        top = (await self.describe()).top_logprobs
        try:
            return await self._connection.call(partial(self._read, prompt, max_new_tokens, top, until))
        except (InvalidInputError, PreconditionError, UnavailableError):
            self._known = None  # It may have restarted with other limits.
            raise

    async def _read(self, prompt: Prompt, max_new_tokens: int, top: int, until: Until | None) -> Completion:
        written: list[Token] = []
        ended = input_tokens = None
        async with aclosing(self._stream(prompt, max_new_tokens + self._thinking_tokens, top)) as chunks:
            async for chunk in chunks:
                written += chunk.tokens
                ended = ended if chunk.ended is None else chunk.ended
                input_tokens = chunk.input_tokens or input_tokens
                if ended is None and until and chunk.tokens and until(after_thinking(written)):
                    ended = False
                    break
        tokens = after_thinking(written)
        if ended is None:
            raise self._connection.broke_off()
        first = tokens[0].alternatives if tokens else ()
        if ended and tokens and not tokens[-1].text:
            tokens.pop()
        return Completion(tuple(tokens), first, ended, input_tokens or await self._count(prompt))

    async def _probe(self, served: ServedModel) -> Description:
        markers, settings = await self._connection.call(self._detect_prompt_format), self._settings
        name = PurePosixPath(served.name).name if served.name.startswith("/") else served.name
        window, self._thinking_tokens = min(served.window, settings.window or served.window), 0
        top = await self._probe_top_logprobs()
        if await self._connection.call(self._emits_reasoning):
            self._thinking_tokens = min(_THINKING_TOKENS, window // 2)
        return Description(
            f"{name}@{served.revision or settings.revision}",
            window - self._thinking_tokens,
            parallel=True,
            # The reasoning has already decided the answer, so the later probabilities mean nothing.
            top_logprobs=0 if self._thinking_tokens else top,
            markers=markers,
            max_input=served.max_input,
            encoder_decoder=self._encoder_decoder,
        )

    async def _emits_reasoning(self) -> bool:
        async with aclosing(self._stream(Chat("Hello"), _PROBE_TOKENS, 0)) as stream:
            chunks = [chunk async for chunk in stream]
        text = text_of(token for chunk in chunks for token in chunk.tokens).lstrip()
        # Some servers hide the reasoning, and then the limit comes before any text.
        silent = not text and any(chunk.ended is False for chunk in chunks)
        return silent or text.startswith(_THINK) or any(chunk.thinking for chunk in chunks)

    async def _probe_top_logprobs(self) -> int:
        """No server publishes its limit, so ask for fewer until it agrees."""
        wanted = self._settings.top_logprobs
        for top in (wanted, *(limit for limit in _COMMON_LIMITS if limit < wanted)):
            try:
                completion = await self._connection.call(partial(self._read, Chat("Hello"), 1, top, None))
            except RefusedError as error:
                explanation = " ".join(error.explanation.split())[:200]
            else:
                return top if len(completion.first) > 1 else min(top, len(completion.first))
        raise PreconditionError(f"{self._connection.name} refused a test prompt: {explanation}")

    async def _listed_model(self) -> Any:
        """The entry of /v1/models for the configured model, or for the only one."""
        listed = {model["id"]: model for model in (await self._connection.fetch("/v1/models"))["data"] or ()}
        if name := self._settings.model:
            return listed.get(name, {"id": name})
        if len(listed) != 1:
            raise PreconditionError(
                f"{self._connection.name} has {len(listed)} models; name one in SELFRAG_GENERATION__MODEL"
            )
        return listed.popitem()[1]


def after_thinking(tokens: list[Token]) -> list[Token]:
    """Remove the reasoning block that opens a reply. While that block is open, return no tokens."""
    if not text_of(tokens[:_PROBE_TOKENS]).lstrip().startswith(_THINK):
        return tokens
    reply = text_of(tokens).partition(_END_THINK)[2].lstrip()
    return [Token(reply)] if reply else []


def align_text(tokens: Sequence[Token], text: str, markers: Mapping[int, str]) -> list[Token]:
    """Divide a chunk's text among its tokens, whose own strings may be ids or halves of a character.

    Each marker gets its own string, and the first token of each run between markers gets the run's text.
    """
    shared = [replace(token, text="") for token in tokens]
    end = len(tokens)
    for at in reversed(range(len(tokens))):
        if marker := markers.get(tokens[at].id or -1):
            text, _, after = text.rpartition(marker)
            shared[at] = replace(tokens[at], text=marker)
            if at + 1 < end:
                shared[at + 1] = replace(tokens[at + 1], text=after)
            end = at
    if text and end:
        shared[0] = replace(tokens[0], text=text)
    return [Token(text), *shared] if text and not end else shared
