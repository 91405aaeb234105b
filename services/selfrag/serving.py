"""The life of a serving process: start, warm, serve and drain."""

import asyncio
import logging
import signal
from collections.abc import Collection
from contextlib import AsyncExitStack

from selfrag.app import DRAIN_SECONDS, run
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import observed

logger = logging.getLogger(__name__)


async def serve_until_signalled(settings: Settings, names: Collection[str]) -> None:
    with observed(settings, names):
        await _serve(settings, names)


async def _serve(settings: Settings, names: Collection[str]) -> None:
    async with run(settings, names) as running, AsyncExitStack() as stack:
        url = ""
        if "gateway" in names and settings.console.enabled:
            from selfrag.doors.server import open_doors

            # Before the models load, so that a wrong address fails at once.
            url = await stack.enter_async_context(open_doors(settings, running.address))
        await running.warm()
        stop = asyncio.Event()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        if url:
            logger.info("The console is at %s", url)
        logger.info("Serving %s on %s", ", ".join(names), running.servers[-1].address)
        await stop.wait()
        logger.info("Draining")
        if url:
            # The console's calls are among the gateway's, so one grace period covers both.
            await running.servers[-1].stop(DRAIN_SECONDS)
