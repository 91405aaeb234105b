"""The client for asyncio. It runs `Client`'s own methods in threads, and cancels a call with its task."""

import asyncio
import contextvars
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, wraps
from os import PathLike
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from selfrag.client import Client, ScopeOptions
from selfrag.client.audit import AuditClient
from selfrag.client.connection import cancellation
from selfrag.client.conversations import ConversationClient
from selfrag.client.keys import KeyClient

C = TypeVar("C")
P = ParamSpec("P")
R = TypeVar("R")

# A call holds a thread while it waits. This many fill a gateway's default queue.
_THREADS = ThreadPoolExecutor(320, thread_name_prefix="selfrag-client")


class _Wrapper(Generic[C]):
    def __init__(self, blocking: C) -> None:
        self._blocking = blocking


@contextmanager
def _in_thread() -> Iterator[Callable[[Callable[[], Any]], Awaitable[Any]]]:
    """Yield a way to run blocking functions. Their gRPC calls are cancelled when the block ends."""
    context, ended = contextvars.copy_context(), Future[None]()
    context.run(cancellation.set, ended)
    try:
        yield lambda function: asyncio.wrap_future(_THREADS.submit(context.run, function))
    finally:
        ended.set_result(None)


def _awaitable(
    method: Callable[Concatenate[C, P], R],
) -> Callable[Concatenate[_Wrapper[C], P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def call(self: _Wrapper[C], /, *args: P.args, **kwargs: P.kwargs) -> Any:
        with _in_thread() as run:
            return await run(partial(method, self._blocking, *args, **kwargs))

    return call


def _iterable(
    method: Callable[Concatenate[C, P], Iterator[R]],
) -> Callable[Concatenate[_Wrapper[C], P], AsyncGenerator[R]]:
    @wraps(method)
    async def iterate(self: _Wrapper[C], /, *args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[R]:
        with _in_thread() as run:
            items = await run(partial(method, self._blocking, *args, **kwargs))
            while (item := await run(partial(next, items, None))) is not None:
                yield item

    return iterate


class AsyncAuditClient(_Wrapper[AuditClient]):
    list_requests = _awaitable(AuditClient.list_requests)
    get_request = _awaitable(AuditClient.get_request)
    export = _iterable(AuditClient.export)
    tail = _iterable(AuditClient.tail)
    review = _awaitable(AuditClient.review)
    replay = _iterable(AuditClient.replay)
    erase = _awaitable(AuditClient.erase)
    place_hold = _awaitable(AuditClient.place_hold)
    release_hold = _awaitable(AuditClient.release_hold)
    list_holds = _awaitable(AuditClient.list_holds)
    statistics = _awaitable(AuditClient.statistics)
    status = _awaitable(AuditClient.status)


class AsyncConversationClient(_Wrapper[ConversationClient]):
    create = _awaitable(ConversationClient.create)
    get = _awaitable(ConversationClient.get)
    list = _iterable(ConversationClient.list)
    delete = _awaitable(ConversationClient.delete)
    tell = _awaitable(ConversationClient.tell)
    delete_turn = _awaitable(ConversationClient.delete_turn)


class AsyncKeyClient(_Wrapper[KeyClient]):
    create = _awaitable(KeyClient.create)
    list = _awaitable(KeyClient.list)
    revoke = _awaitable(KeyClient.revoke)
    whoami = _awaitable(KeyClient.whoami)


class AsyncClient(_Wrapper[Client]):
    """Has `Client`'s arguments and methods. Await those that return a value, and `async for` the rest."""

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        token: str | None = None,
        ca_file: str | PathLike[str] | None = None,
        timeout: float | None = 300,
        **scope: Unpack[ScopeOptions],
    ) -> None:
        self._wrap(Client(address, token=token, ca_file=ca_file, timeout=timeout, **scope))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self.close()

    def scoped(self, **scope: Unpack[ScopeOptions]) -> Self:
        return object.__new__(type(self))._wrap(self._blocking.scoped(**scope))

    def with_token(self, token: str | None) -> Self:
        return object.__new__(type(self))._wrap(self._blocking.with_token(token))

    def _wrap(self, client: Client) -> Self:
        self._blocking, self.scope = client, client.scope
        self.audit = AsyncAuditClient(client.audit)
        self.conversations = AsyncConversationClient(client.conversations)
        self.keys = AsyncKeyClient(client.keys)
        return self

    close = _awaitable(Client.close)
    answer = _awaitable(Client.answer)
    stream_answer = _iterable(Client.stream_answer)
    get_answer = _awaitable(Client.get_answer)
    send_feedback = _awaitable(Client.send_feedback)
    verify = _awaitable(Client.verify)
    judge = _awaitable(Client.judge)
    search = _awaitable(Client.search)
    search_batch = _awaitable(Client.search_batch)
    upsert = _awaitable(Client.upsert)
    delete = _awaitable(Client.delete)
    get_document = _awaitable(Client.get_document)
    list_documents = _iterable(Client.list_documents)
    list_collections = _awaitable(Client.list_collections)
    reindex = _awaitable(Client.reindex)
