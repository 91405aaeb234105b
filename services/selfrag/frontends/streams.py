"""Adapts the client's blocking answer stream to an event loop."""

import math
from collections.abc import AsyncGenerator
from typing import Unpack

import anyio

from selfrag.client import AnswerOptions, Client
from selfrag.v1.gateway_pb2 import StreamAnswerResponse


async def stream_answer(
    client: Client, question: str, **options: Unpack[AnswerOptions]
) -> AsyncGenerator[StreamAnswerResponse]:
    """Cancelling the task that reads it, or closing it, cancels the gateway's work."""
    # The gateway bounds its queue and refuses the rest. A pool here would be a second, silent queue.
    unlimited = anyio.CapacityLimiter(math.inf)
    parts = client.stream_answer(question, **options)
    try:
        while part := await anyio.to_thread.run_sync(
            lambda: next(parts, None), abandon_on_cancel=True, limiter=unlimited
        ):
            yield part
    finally:
        parts.close()
