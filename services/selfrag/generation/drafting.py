"""Turns a model's reply into sentences while it is still being written."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence

from selfrag.errors import UnavailableError
from selfrag.generation.engine import Completion, Token, Until, text_of
from selfrag.generation.markdown import Piece, pieces
from selfrag.text.sentences import with_question
from selfrag.text.words import words
from selfrag.v1.trace_pb2 import Candidate

# An opening such as "Yes." or "Five days." says nothing without its question.
_FRAGMENT_WORDS = 5


async def sentences_of(
    write: Callable[[Until], Awaitable[Completion]], question: str
) -> AsyncGenerator[Candidate]:
    """Closing the generator stops the model."""
    loop, grown, latest = asyncio.get_running_loop(), asyncio.Event(), ""

    def watch(tokens: Sequence[Token]) -> bool:
        nonlocal latest
        latest = text_of(tokens)
        loop.call_soon_threadsafe(grown.set)  # The embedded engine calls this from a thread.
        return False

    writing = asyncio.ensure_future(write(watch))
    writing.add_done_callback(lambda _: grown.set())
    sent: list[Piece] = []
    ended = False
    try:
        while not ended:
            await grown.wait()
            grown.clear()
            ended = writing.done()
            found = pieces((writing.result().text if ended else latest).lstrip(), ended=ended)
            # A call that is tried again starts from the beginning, and may not write the same words.
            if found[: len(sent)] != sent[: None if ended else len(found)]:
                raise UnavailableError("the model broke off its reply; try again")
            for piece in found[len(sent) :]:
                is_fragment = (
                    not sent and len(words(piece.claim)) <= _FRAGMENT_WORDS and piece.claim[-1:] != ":"
                )
                sent.append(piece)
                yield Candidate(
                    text=piece.text,
                    opening=piece.opening,
                    claim=with_question(question, piece.claim) if is_fragment else piece.claim,
                    cut_short=ended and len(sent) == len(found) and not writing.result().ended,
                )
    finally:
        writing.cancel()
