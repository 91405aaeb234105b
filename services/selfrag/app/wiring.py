"""Builds the services from the settings, and serves them over gRPC."""

from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from typing import Protocol

from selfrag.app import SERVICES
from selfrag.errors import InvalidInputError
from selfrag.runtime.data_folder import DataFolder
from selfrag.runtime.disk import Disk, watching
from selfrag.runtime.local_channel import LocalChannel
from selfrag.runtime.server import Server
from selfrag.runtime.settings import Settings
from selfrag.runtime.tls import gateway_credentials, is_loopback, service_credentials

DRAIN_SECONDS = 25  # Inside Kubernetes' default grace of 30.


class Servicer(Protocol):
    async def warm(self) -> None:
        """Load its models."""


@dataclass(frozen=True)
class Running:
    servers: list[Server]
    """The last one listens on the configured address."""
    servicers: list[Servicer]

    @property
    def address(self) -> str:
        return self.servers[-1].local_address

    async def warm(self) -> None:
        """Load the models, which otherwise load on first use, and then report healthy."""
        for servicer in self.servicers:
            await servicer.warm()
        for server in self.servers:
            await server.ready()


@asynccontextmanager
async def run(
    settings: Settings, names: Collection[str] = SERVICES, *, shared: bool = True
) -> AsyncIterator[Running]:
    """Run services in this process. With `shared`, other commands on the data folder use its gateway.

    Services that share a process with the gateway listen privately, so callers reach only the gateway.
    """
    has_gateway = "gateway" in names
    _refuse_open_address(settings, gateway=has_gateway)
    public_server = partial(
        Server,
        settings.listen,
        default_timeout=settings.timeout_seconds,
        credentials=(gateway_credentials if has_gateway else service_credentials)(settings.tls),
        max_connection_seconds=settings.limits.max_connection_seconds,
        health_listen=settings.health_listen,
    )
    async with AsyncExitStack() as stack:
        servers: list[Server] = []

        async def start(server: Server) -> None:
            await server.start()
            stack.push_async_callback(server.stop, DRAIN_SECONDS)
            servers.append(server)

        folder = DataFolder(settings.data_dir)
        embedded = _uses_data_folder(settings, names)
        if embedded:
            stack.enter_context(folder.locked())
        inner = [name for name in SERVICES if name in names and name != "gateway"]
        servicers = [await stack.enter_async_context(_open_service(name, settings)) for name in inner]
        if has_gateway:
            from selfrag.gateway.metrics import start_counting
            from selfrag.gateway.service import open_service as open_gateway

            start_counting()
            addresses = _addresses(settings, dict.fromkeys(inner, LocalChannel(servicers)))
            candidate: str | LocalChannel | None = settings.shadow.address
            if settings.shadow.model and settings.shadow.share:
                shadow = _open_service("generation", with_candidate(settings, settings.shadow.model))
                servicers.append(await stack.enter_async_context(shadow))
                candidate = LocalChannel(servicers[-1:])
            gateway = open_gateway(settings, addresses, candidate)
            public_servicers, auth = await stack.enter_async_context(gateway)
            if embedded and shared:
                # Only this process can open the stores, so a candidate's gateway reaches them through it.
                private = stack.enter_context(_private_address(settings))
                await start(Server(private, servicers[: len(inner)], settings.timeout_seconds))
            await start(public_server(public_servicers, auth=auth))
            if embedded and shared:
                folder.advertise(servers[-1].local_address, servers[0].address)
        else:
            await start(public_server(servicers))
        if embedded or ("audit" in names and settings.database_url is None):
            await stack.enter_async_context(watching(Disk(settings), servers[-1].report_health))
        yield Running(servers, servicers)


def _open_service(name: str, settings: Settings) -> AbstractAsyncContextManager[Servicer]:
    """The imports are here so that a process loads only the libraries of the services that it runs."""
    match name:
        case "generation":
            from selfrag.generation import service as generation

            return generation.open_service(settings)
        case "retrieval":
            from selfrag.retrieval import service as retrieval

            return retrieval.open_service(settings)
        case "critique":
            from selfrag.critique import service as critique

            return critique.open_service(settings)
        case "selection":
            from selfrag.selection import service as selection

            return selection.open_service(settings)
        case "audit":
            from selfrag.audit import service as audit

            return audit.open_service(settings)
    raise ValueError(f"there is no service {name!r}")


def with_candidate(settings: Settings, model: str) -> Settings:
    """The candidate keeps the other settings of generation, as it would if it were put in service."""
    generation = settings.generation.model_copy(update={"backend": "embedded", "url": None, "model": model})
    return settings.model_copy(update={"generation": generation})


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


def _uses_data_folder(settings: Settings, names: Collection[str]) -> bool:
    return "retrieval" in names and not (settings.database_url and settings.retrieval.qdrant_url)


def _addresses(settings: Settings, local: dict[str, LocalChannel]) -> dict[str, str | LocalChannel]:
    addresses = settings.addresses.model_dump() | local
    if missing := [
        f"SELFRAG_ADDRESSES__{name.upper()}" for name, address in addresses.items() if not address
    ]:
        raise InvalidInputError(
            f"the gateway needs to know where the other services are: set {', '.join(missing)}"
        )
    return addresses
