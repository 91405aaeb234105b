"""The life of a serving process: start, warm, serve and drain."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import TypeVar

from selfrag.app.wiring import DRAIN_SECONDS, run
from selfrag.errors import DeadlineError, OverloadedError, UnavailableError
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import observed

T = TypeVar("T")
ServeHttp = Callable[[Settings, str], AbstractAsyncContextManager[str]]
"""Serves the HTTP frontends in front of the gateway at an address, and yields their URL."""

_RETRY_SECONDS = 1

logger = logging.getLogger(__name__)


async def serve_until_signalled(settings: Settings, names: Collection[str], serve_http: ServeHttp) -> bool:
    """Return whether it had become ready. If not, a thread may still be loading a model."""
    ready, url = False, ""
    async with AsyncExitStack() as stack:
        stack.enter_context(observed(settings, names))
        async with _until_signalled():
            running = await _once_available(lambda: stack.enter_async_context(run(settings, names)))
            if "gateway" in names and (settings.console.enabled or settings.console.listen):
                # Before the models load, so that a wrong address fails at once.
                url = await stack.enter_async_context(serve_http(settings, running.address))
            await _once_available(running.warm)
            ready = True
            if url:
                logger.info("The %s is at %s", "console" if settings.console.enabled else "HTTP API", url)
            logger.info("Serving %s on %s", ", ".join(names), running.servers[-1].address)
            await asyncio.Future()
        logger.info("Draining")
        if url:
            # The console's calls are among the gateway's, so one grace period covers both.
            await running.servers[-1].stop(DRAIN_SECONDS)
    return ready


async def _once_available(step: Callable[[], Awaitable[T]]) -> T:
    """Retry while a server is down, logging each cause once. A wrong setting still ends the process."""
    cause = ""
    while True:
        try:
            return await step()
        except (DeadlineError, OverloadedError, UnavailableError) as error:
            if cause != (cause := str(error)):
                logger.warning("Not ready, and trying again: %s", cause)
        await asyncio.sleep(_RETRY_SECONDS)


@asynccontextmanager
async def _until_signalled() -> AsyncIterator[None]:
    """SIGTERM or Ctrl-C ends the block, wherever it waits. Another Ctrl-C ends the process."""
    loop, scope = asyncio.get_running_loop(), asyncio.timeout(None)

    def expire() -> None:
        with suppress(RuntimeError):  # The block has already ended.
            scope.reschedule(0)

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with suppress(RuntimeError):  # The event loop has already closed.
            loop.call_soon_threadsafe(expire)

    try:
        async with scope:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, handle)
            yield
    except TimeoutError:
        if not scope.expired():
            raise
