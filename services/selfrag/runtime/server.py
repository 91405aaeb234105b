"""A gRPC server with health checks and reflection."""

import sys
from collections.abc import Collection
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from selfrag.core.errors import PreconditionError
from selfrag.runtime.rpc import MESSAGE_OPTIONS, ServerInterceptor
from selfrag.runtime.telemetry import server_interceptors

_SETTLE_SECONDS = 4


class Server:
    """Reports NOT_SERVING until `ready`, and again from the moment that it starts to drain."""

    def __init__(self, listen: str, servicers: Collection[object], default_timeout: float) -> None:
        # Without this, a second server would silently share the port and half of the calls.
        options = [*MESSAGE_OPTIONS, ("grpc.so_reuseport", 0)]
        self._interceptor = ServerInterceptor(default_timeout)
        self._server = grpc.aio.server(
            interceptors=[*server_interceptors(servicers), self._interceptor], options=options
        )
        self._health: Any = health.aio.HealthServicer()
        self._names = [name for servicer in servicers for name in _register(servicer, self._server)]
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )
        host, _, port = listen.rpartition(":")
        try:
            if not host or not port.isdecimal() or int(port) > 65535:
                raise PreconditionError(f"cannot listen on {listen!r}: give HOST:PORT")
            bound = self._server.add_insecure_port(listen)
        except RuntimeError:
            raise PreconditionError(
                f"cannot listen on {listen}: the port is in use or the host is not this machine; see --listen"
            ) from None
        self.address = f"{host}:{bound}"

    @property
    def local_address(self) -> str:
        """Where a process on this machine reaches it."""
        host, _, port = self.address.rpartition(":")
        return f"{'127.0.0.1' if host in ('0.0.0.0', '[::]') else host}:{port}"

    async def start(self) -> None:
        await self._report(health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._server.start()

    async def ready(self) -> None:
        await self._report(health_pb2.HealthCheckResponse.SERVING)

    async def stop(self, grace: float) -> None:
        """Refuse new calls, and give those in flight `grace` seconds to finish."""
        await self._health.enter_graceful_shutdown()
        await self._server.stop(grace)
        # gRPC returns once the calls have ended, which is before a cancelled call's handler has.
        await self._interceptor.settle(_SETTLE_SECONDS)

    async def _report(self, status: int) -> None:
        for name in ("", *self._names):
            await self._health.set(name, status)


def _register(servicer: object, server: grpc.aio.Server) -> list[str]:
    """Add a servicer through the generated classes that it extends, and return the services' full names."""
    bases = [each for each in type(servicer).__mro__ if each.__module__.endswith("_pb2_grpc")]
    for base in bases:
        getattr(sys.modules[base.__module__], f"add_{base.__name__}_to_server")(servicer, server)
    return [f"selfrag.v1.{base.__name__.removesuffix('Servicer')}" for base in bases]
