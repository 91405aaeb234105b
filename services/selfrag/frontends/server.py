"""The HTTP server for the web console and the OpenAI-compatible API."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.routing import Mount, Router
from starlette.types import ASGIApp

from selfrag.client import Client
from selfrag.frontends.address import bind, console_address, host_names, local_url
from selfrag.frontends.console import console
from selfrag.frontends.guards import HostGuard, SiteGuard
from selfrag.frontends.openai import openai_api
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import traced_http

# The gateway has drained by then, so only pages remain to be sent.
_DRAIN_SECONDS = 2


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Install no handlers. The process handles signals itself, and stops its servers in order."""
        yield


def http_app(settings: Settings, client: Client) -> ASGIApp:
    api = openai_api(client)
    # Without authentication, any web page could otherwise post questions to a loopback port.
    routes = [Mount("/v1", api if settings.auth.enabled else SiteGuard(api))]
    if settings.console.enabled:
        routes.append(Mount("", SiteGuard(console(client, sign_in=settings.auth.enabled))))
    return HostGuard(Router(routes), host_names(settings))


@asynccontextmanager
async def serve_http(settings: Settings, gateway: str) -> AsyncIterator[str]:
    """Serve HTTP in front of the gateway at that address, and yield the URL."""
    with (
        bind(*console_address(settings)) as listener,
        Client(gateway, timeout=settings.timeout_seconds) as client,
    ):
        config = uvicorn.Config(
            traced_http(http_app(settings, client)),
            # A search URL names users and subjects, and an erasure cannot remove them from a log.
            access_log=False,
            log_config=None,
            lifespan="off",
            ws="none",
            ssl_certfile=settings.tls.cert_file,
            ssl_keyfile=settings.tls.key_file,
            server_header=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield local_url(listener, tls=bool(settings.tls.cert_file))
        finally:
            server.should_exit = True
            await serving
