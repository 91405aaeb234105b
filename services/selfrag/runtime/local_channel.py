"""Calls the services that share the gateway's process, without a socket.

An answer makes about twenty calls, and each costs a millisecond of CPU through gRPC. This channel keeps
what callers rely on: each side has its own copy of a message, deadlines hold, and errors look the same.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any, cast

import grpc

from selfrag.errors import DeadlineError
from selfrag.runtime.rpc import deadline_in, error_for_caller, time_remaining
from selfrag.runtime.server import register
from selfrag.runtime.telemetry import traced_call

# A stream runs this far ahead of its reader, so that a draft is written while its start is checked.
_BUFFERED_MESSAGES = 16

Codec = Callable[[Any], Any]


class LocalChannel:
    """The generated code takes it for both a server and a channel. Handlers get no context."""

    def __init__(self, servicers: Iterable[object]) -> None:
        self._handlers: dict[str, Any] = {}
        for servicer in servicers:
            register(servicer, cast(grpc.aio.Server, self))

    def add_generic_rpc_handlers(self, _handlers: object) -> None:
        """The same handlers are also registered by name."""

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, Any]) -> None:
        self._handlers |= {f"/{service}/{name}": handler for name, handler in handlers.items()}

    def unary_unary(
        self, method: str, request_serializer: Codec, response_deserializer: Codec, **_options: object
    ) -> Callable[..., Awaitable[Any]]:
        async def respond(data: bytes) -> Any:
            handler = self._handlers[method]
            response = await handler.unary_unary(handler.request_deserializer(data), None)
            return response_deserializer(handler.response_serializer(response))

        async def call(request: Any, timeout: float | None = None) -> Any:  # noqa: ASYNC109
            data = request_serializer(request)
            return await traced_call(method[1:], _serve(method, lambda: respond(data), timeout))

        return call

    def unary_stream(
        self, method: str, request_serializer: Codec, response_deserializer: Codec, **_options: object
    ) -> Callable[..., "_Stream"]:
        def call(request: Any, timeout: float | None = None) -> _Stream:
            handler, data = self._handlers[method], request_serializer(request)
            messages: asyncio.Queue[Any] = asyncio.Queue(_BUFFERED_MESSAGES)

            async def respond() -> None:
                async with aclosing(
                    handler.unary_stream(handler.request_deserializer(data), None)
                ) as responses:
                    async for response in responses:
                        await messages.put(response_deserializer(handler.response_serializer(response)))

            return _Stream(lambda: traced_call(method[1:], _serve(method, respond, timeout)), messages)

        return call


class _Stream:
    def __init__(self, produce: Callable[[], Awaitable[None]], messages: "asyncio.Queue[Any]") -> None:
        async def run() -> None:
            try:
                await produce()
            except Exception as error:
                await messages.put(error)
            else:
                await messages.put(None)

        self._messages = messages
        self.cancel = asyncio.create_task(run()).cancel

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        message = await self._messages.get()
        if message is None:
            raise StopAsyncIteration
        if isinstance(message, Exception):
            raise message
        return message


async def _serve(method: str, respond: Callable[[], Awaitable[Any]], seconds: float | None) -> Any:
    seconds = seconds or time_remaining()
    limit = asyncio.timeout(seconds)
    if seconds != 0:
        try:
            with deadline_in(seconds):
                async with limit:
                    return await respond()
        except Exception as error:
            if not limit.expired():
                raise error_for_caller(error, method) from None
    raise DeadlineError(f"the deadline passed in {method}")
