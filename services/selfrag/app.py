"""The wiring: builds services from settings, and serves them over gRPC."""

import importlib
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

from selfrag.core.errors import InvalidInputError
from selfrag.core.services import SERVICES
from selfrag.runtime.data_folder import DataFolder
from selfrag.runtime.server import Server
from selfrag.runtime.settings import Settings
from selfrag.runtime.tls import gateway_credentials, is_loopback, service_credentials

DRAIN_SECONDS = 25  # Inside Kubernetes' default grace of 30.


@dataclass(frozen=True)
class Running:
    servers: list[Server]
    """The last one listens on the configured address."""
    servicers: list[Any]

    @property
    def address(self) -> str:
        return self.servers[-1].local_address

    async def warm(self) -> None:
        """Load the models, which otherwise load on first use, and then report healthy."""
        for servicer in self.servicers:
            if hasattr(servicer, "warm"):
                await servicer.warm()
        for server in self.servers:
            await server.ready()


@asynccontextmanager
async def run(
    settings: Settings, names: Collection[str] = SERVICES, *, shared: bool = True
) -> AsyncIterator[Running]:
    """Run services in this process. With `shared`, other commands on the data folder use its gateway.

    Beside a gateway the others listen privately, so the gateway is the only door.
    """
    _refuse_open_address(settings, gateway="gateway" in names)
    credentials = (gateway_credentials if "gateway" in names else service_credentials)(settings.tls)
    exposed: dict[str, Any] = {
        "credentials": credentials,
        "max_connection_seconds": settings.limits.max_connection_seconds,
        "health_listen": settings.health_listen,
    }
    async with AsyncExitStack() as stack:
        servers: list[Server] = []

        async def listen(address: str, servicers: list[Any], **options: Any) -> None:
            server = Server(address, servicers, settings.timeout_seconds, **options)
            await server.start()
            stack.push_async_callback(server.stop, DRAIN_SECONDS)
            servers.append(server)

        folder = DataFolder(settings.data_dir)
        embedded = _uses_data_folder(settings, names)
        if embedded:
            stack.enter_context(folder.locked())
        inner = [name for name in SERVICES if name in names and name != "gateway"]
        servicers = [await stack.enter_async_context(_module(name).open_service(settings)) for name in inner]
        if "gateway" not in names:
            await listen(settings.listen, servicers, **exposed)
        else:
            if servicers:
                await listen(stack.enter_context(_private_address(settings)), servicers)
            addresses = _addresses(settings, dict.fromkeys(inner, servers[0].address) if inner else {})
            doors, gate = await stack.enter_async_context(
                _module("gateway").open_service(settings, addresses)
            )
            await listen(settings.listen, doors, gate=gate, **exposed)
            if embedded and shared:
                folder.advertise(servers[-1].local_address)
        yield Running(servers, servicers)


def _refuse_open_address(settings: Settings, *, gateway: bool) -> None:
    host = settings.listen.rpartition(":")[0]
    if not host or host == "unix" or is_loopback(host):
        return
    guarded = settings.auth.enabled if gateway else settings.tls.internal_ca_file
    if not (guarded or settings.auth.allow_unauthenticated):
        guard = (
            "SELFRAG_AUTH__ENABLED=true" if gateway else "the SELFRAG_TLS__INTERNAL_* files for mutual TLS"
        )
        raise InvalidInputError(
            f"whoever reaches {settings.listen} could act as any tenant; use a loopback address, "
            f"set {guard}, or else set SELFRAG_AUTH__ALLOW_UNAUTHENTICATED=true"
        )


@contextmanager
def _private_address(settings: Settings) -> Iterator[str]:
    """Any user of this machine can reach a loopback port, which would be a way around authentication."""
    if settings.auth.enabled or settings.tls.internal_ca_file:
        with TemporaryDirectory(prefix="selfrag-") as folder:
            yield f"unix:{folder}/services"
    else:
        yield "127.0.0.1:0"


def _module(name: str) -> Any:
    # A process imports only the services that it runs.
    return importlib.import_module(f"selfrag.{name}.service")


def _uses_data_folder(settings: Settings, names: Collection[str]) -> bool:
    return "retrieval" in names and not (settings.database_url and settings.retrieval.qdrant_url)


def _addresses(settings: Settings, local: dict[str, str]) -> dict[str, str]:
    addresses = settings.addresses.model_dump() | local
    if missing := [
        f"SELFRAG_ADDRESSES__{name.upper()}" for name, address in addresses.items() if not address
    ]:
        raise InvalidInputError(
            f"the gateway needs to know where the other services are: set {', '.join(missing)}"
        )
    return addresses
