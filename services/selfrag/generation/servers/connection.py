"""The connection to the generator's server, with a bound on calls in flight and retries."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

import httpx2
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from selfrag.errors import (
    InvalidInputError,
    OverloadedError,
    PreconditionError,
    SelfRagError,
    UnavailableError,
)
from selfrag.inference.http import ModelServer
from selfrag.runtime.rpc import time_remaining
from selfrag.runtime.settings import GenerationSettings

T = TypeVar("T")

# Enough to get past a stale connection or a replica that is restarting. An outage should fail fast.
_ATTEMPTS_WHILE_DOWN = 3
_CONNECT_SECONDS = 5
_TOO_LONG = re.compile(r"context (size|length|window)|must have less than|`max_new_tokens` must be <", re.I)


class RefusedError(PreconditionError):
    """The server does not take requests like this one."""

    def __init__(self, message: str, explanation: str) -> None:
        super().__init__(message)
        self.explanation = explanation
        """The server's own words. They may quote the prompt, so they stay out of the message."""


class Connection(ModelServer):
    def __init__(self, settings: GenerationSettings) -> None:
        address = httpx2.URL(str(settings.url)).netloc.decode()
        super().__init__(f"the {settings.backend} server at {address}", settings, "SELFRAG_GENERATION__")
        self._settings = settings
        self._slots = asyncio.Semaphore(settings.max_concurrency)
        self.http = httpx2.AsyncClient(
            auth=self._authorize,
            timeout=httpx2.Timeout(settings.timeout_seconds, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=settings.max_concurrency),
            event_hooks={"response": [self.raise_for_status]},
        )

    async def call(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run one exchange. While the server is overloaded, try again with jitter, inside the deadline."""
        retrying = AsyncRetrying(
            retry=retry_if_exception_type((OverloadedError, UnavailableError)),
            wait=wait_random_exponential(multiplier=0.1, max=2),
            stop=self._should_stop,
            reraise=True,
        )
        return await retrying(self._attempt, work)

    async def fetch(self, path: str, body: object = None) -> Any:
        response = await self.http.request("GET" if body is None else "POST", self.url + path, json=body)
        return response.json()

    async def events(self, path: str, body: object) -> AsyncGenerator[Any]:
        """Yield server-sent events. Closing the generator drops the connection, which stops the server."""
        async with self.http.stream("POST", self.url + path, json=body) as response:
            async for event in httpx2.EventSource(response):
                if event.data == "[DONE]":
                    return
                data = json.loads(event.data)
                # A stream has already answered 200 by the time that it fails.
                if error := data.get("error"):
                    code = error.get("code") if isinstance(error, dict) else None
                    raise self.failure(code if isinstance(code, int) else 500, event.data)
                yield data

    def failure(self, status: int, body: str) -> SelfRagError:
        # llama.cpp's slots share one cache, and this is how it says that the others have filled it.
        if status == 429 or "Context size has been exceeded" in body:
            return OverloadedError(
                f"{self.name} is overloaded; add capacity, or lower SELFRAG_GENERATION__MAX_CONCURRENCY"
            )
        if status == 413 or (400 <= status < 500 and _TOO_LONG.search(body)):
            return InvalidInputError(
                f"the prompt is too long for {self.name}; give the server a larger window, "
                "or set SELFRAG_GENERATION__WINDOW to the one that it has"
            )
        return super().failure(status, body)

    def _refused(self, status: int, body: str) -> SelfRagError:
        return RefusedError(f"{self.name} refused a request (HTTP {status}); run `selfrag doctor`", body)

    def _wrong_server(self, problem: str) -> SelfRagError:
        settings = "SELFRAG_GENERATION__BACKEND, __URL and __MODEL"
        return PreconditionError(f"{self.name} {problem}; check {settings}")

    async def _attempt(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._slots, self.exchange():
            return await work()

    def _should_stop(self, state: RetryCallState) -> bool:
        remaining = time_remaining()
        # Stop well before the deadline, so that the caller gets the real cause and not a timeout.
        if remaining is not None and state.upcoming_sleep > remaining / 2 - 0.1:
            return True
        if state.outcome and isinstance(state.outcome.exception(), UnavailableError):
            return state.attempt_number >= _ATTEMPTS_WHILE_DOWN
        return state.idle_for + state.upcoming_sleep > self._settings.retry_seconds

    def _authorize(self, request: httpx2.Request) -> httpx2.Request:
        """Send the configured key and no other. Redirects are not followed, so it goes nowhere else."""
        request.headers.pop("authorization", None)
        request.headers.update(self.headers)
        return request
