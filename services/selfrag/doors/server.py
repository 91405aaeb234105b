"""The HTTP server that the doors share."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from selfrag.client import Client
from selfrag.doors.address import bind, console_address, host_names, local_url
from selfrag.doors.console import console
from selfrag.doors.guards import Guards
from selfrag.runtime.settings import Settings

# The gateway has drained by then, so only pages remain to be sent.
_DRAIN_SECONDS = 2


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process, which stops its servers in order."""
        yield


@asynccontextmanager
async def open_doors(settings: Settings, gateway: str) -> AsyncIterator[str]:
    """Serve HTTP in front of the gateway at that address, and yield the URL."""
    with (
        bind(*console_address(settings)) as listener,
        Client(gateway, timeout=settings.timeout_seconds) as client,
    ):
        config = uvicorn.Config(
            Guards(console(client), host_names(settings)),
            # A search's URL names users and subjects, and a log is beyond the reach of erasure.
            access_log=False,
            log_config=None,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield local_url(listener)
        finally:
            server.should_exit = True
            await serving
