"""The wiring: builds services from settings, and serves them over gRPC."""

import importlib
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from selfrag.core.errors import InvalidInputError
from selfrag.core.services import SERVICES
from selfrag.runtime.data_folder import DataFolder
from selfrag.runtime.server import Server
from selfrag.runtime.settings import Settings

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

    Beside a gateway the others listen on a private loopback port, so the gateway is the only door.
    """
    async with AsyncExitStack() as stack:
        servers: list[Server] = []

        async def listen(address: str, servicers: list[Any]) -> None:
            server = Server(address, servicers, settings.timeout_seconds)
            await server.start()
            stack.push_async_callback(server.stop, DRAIN_SECONDS)
            servers.append(server)

        folder = DataFolder(settings.data_dir)
        embedded = _uses_data_folder(settings, names)
        if embedded:
            stack.enter_context(folder.locked())
        inner = [name for name in SERVICES if name in names and name != "gateway"]
        servicers = [await stack.enter_async_context(_module(name).open_service(settings)) for name in inner]
        if servicers:
            await listen("127.0.0.1:0" if "gateway" in names else settings.listen, servicers)
        if "gateway" in names:
            addresses = _addresses(settings, dict.fromkeys(inner, servers[0].address) if inner else {})
            doors = await stack.enter_async_context(_module("gateway").open_service(settings, addresses))
            await listen(settings.listen, doors)
            if embedded and shared:
                folder.advertise(servers[-1].local_address)
        yield Running(servers, servicers)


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
