"""A gRPC server with health checks and reflection."""

from collections.abc import Callable, Collection
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from selfrag.errors import PreconditionError
from selfrag.runtime.rpc import SERVER_OPTIONS, ServerInterceptor
from selfrag.runtime.telemetry import server_interceptors
from selfrag.v1 import audit_pb2_grpc as audit
from selfrag.v1 import conversations_pb2_grpc as conversations
from selfrag.v1 import critique_pb2_grpc as critique
from selfrag.v1 import documents_pb2_grpc as documents
from selfrag.v1 import gateway_pb2_grpc as gateway
from selfrag.v1 import generation_pb2_grpc as generation
from selfrag.v1 import key_lookup_pb2_grpc as key_lookup
from selfrag.v1 import keys_pb2_grpc as keys
from selfrag.v1 import recall_pb2_grpc as recall
from selfrag.v1 import recorder_pb2_grpc as recorder
from selfrag.v1 import retrieval_pb2_grpc as retrieval
from selfrag.v1 import selection_pb2_grpc as selection

_ADD_TO_SERVER: dict[type, Callable[[Any, grpc.aio.Server], None]] = {
    audit.AuditServiceServicer: audit.add_AuditServiceServicer_to_server,
    conversations.ConversationServiceServicer: conversations.add_ConversationServiceServicer_to_server,
    critique.CritiqueServiceServicer: critique.add_CritiqueServiceServicer_to_server,
    documents.DocumentServiceServicer: documents.add_DocumentServiceServicer_to_server,
    gateway.GatewayServiceServicer: gateway.add_GatewayServiceServicer_to_server,
    generation.GenerationServiceServicer: generation.add_GenerationServiceServicer_to_server,
    key_lookup.KeyLookupServiceServicer: key_lookup.add_KeyLookupServiceServicer_to_server,
    keys.IdentityServiceServicer: keys.add_IdentityServiceServicer_to_server,
    keys.KeyServiceServicer: keys.add_KeyServiceServicer_to_server,
    recall.RecallServiceServicer: recall.add_RecallServiceServicer_to_server,
    recorder.RecorderServiceServicer: recorder.add_RecorderServiceServicer_to_server,
    retrieval.RetrievalServiceServicer: retrieval.add_RetrievalServiceServicer_to_server,
    selection.SelectionServiceServicer: selection.add_SelectionServiceServicer_to_server,
}
_HANDLER_WAIT_SECONDS = 4
# Without this, a second server would silently share the port and half of the calls.
_EXCLUSIVE_PORT = ("grpc.so_reuseport", 0)


class Server:
    """Reports NOT_SERVING until `ready`, and again from the moment that it starts to drain."""

    def __init__(
        self,
        listen: str,
        servicers: Collection[object],
        default_timeout: float,
        *,
        credentials: grpc.ServerCredentials | None = None,
        auth: grpc.aio.ServerInterceptor | None = None,
        max_connection_seconds: float | None = None,
        health_listen: str | None = None,
    ) -> None:
        options = [*SERVER_OPTIONS, _EXCLUSIVE_PORT]
        if max_connection_seconds:
            # Calls in flight on an old connection may take as long as they need.
            options.append(("grpc.max_connection_age_ms", int(1000 * max_connection_seconds)))
        self._interceptor = ServerInterceptor(default_timeout)
        self._server = grpc.aio.server(
            interceptors=[*server_interceptors(servicers), self._interceptor, *filter(None, [auth])],
            options=options,
        )
        self._health: Any = health.aio.HealthServicer()
        self._names = [name for servicer in servicers for name in register(servicer, self._server)]
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )
        self.address = _bind(self._server, listen, "--listen", credentials)
        # The HTTP frontends and this machine's commands cannot use a certificate that is for a public name.
        self._plain = _bind(self._server, "127.0.0.1:0", "--listen") if credentials and auth else self.address
        self._probes = grpc.aio.server(options=[_EXCLUSIVE_PORT]) if health_listen else None
        if self._probes and health_listen:
            health_pb2_grpc.add_HealthServicer_to_server(self._health, self._probes)
            self.health_address = _bind(self._probes, health_listen, "SELFRAG_HEALTH_LISTEN")

    @property
    def local_address(self) -> str:
        """Where a process on this machine reaches it."""
        host, _, port = self._plain.rpartition(":")
        return f"{'127.0.0.1' if host in ('0.0.0.0', '[::]') else host}:{port}"

    async def start(self) -> None:
        await self._report(health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._server.start()
        if self._probes:
            await self._probes.start()

    async def ready(self) -> None:
        await self._report(health_pb2.HealthCheckResponse.SERVING)

    async def report_health(self, name: str, healthy: bool) -> None:
        """Report a part under its own name. The server's status stays, since a restart would not mend it."""
        status = health_pb2.HealthCheckResponse
        await self._health.set(name, status.SERVING if healthy else status.NOT_SERVING)

    async def stop(self, grace: float) -> None:
        """Refuse new calls, and give those in flight `grace` seconds to finish."""
        await self._health.enter_graceful_shutdown()
        self._interceptor.drain()
        await self._server.stop(grace)
        # gRPC returns once the calls have ended, which is before a cancelled call's handler has.
        await self._interceptor.wait_for_handlers(_HANDLER_WAIT_SECONDS)
        if self._probes:
            await self._probes.stop(None)

    async def _report(self, status: int) -> None:
        for name in ("", *self._names):
            await self._health.set(name, status)


def _bind(
    server: grpc.aio.Server, listen: str, setting: str, credentials: grpc.ServerCredentials | None = None
) -> str:
    """Return the address, with the port that was chosen."""
    host, _, port = listen.rpartition(":")
    is_unix_socket = listen.startswith("unix:")
    if not is_unix_socket and (not host or not port.isdecimal() or int(port) > 65535):
        raise PreconditionError(f"cannot listen on {listen!r}: give HOST:PORT")
    try:
        bound = (
            server.add_secure_port(listen, credentials) if credentials else server.add_insecure_port(listen)
        )
    except RuntimeError:
        raise PreconditionError(
            f"cannot listen on {listen}: the port is in use or the host is not this machine; see {setting}"
        ) from None
    return listen if is_unix_socket else f"{host}:{bound}"


def register(servicer: object, server: grpc.aio.Server) -> list[str]:
    """Add a servicer through the generated classes that it extends, and return the services' full names."""
    bases = [base for base in _ADD_TO_SERVER if isinstance(servicer, base)]
    for base in bases:
        _ADD_TO_SERVER[base](servicer, server)
    return [f"selfrag.v1.{base.__name__.removesuffix('Servicer')}" for base in bases]
