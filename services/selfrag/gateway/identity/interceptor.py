"""Authenticates, authorises and limits every public call. After it, a request's scope is trusted."""

import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from typing import Any

import grpc

from selfrag.errors import PermissionDeniedError
from selfrag.gateway.identity.authentication import Authenticator, KeyCache
from selfrag.gateway.identity.limits import Queue, Rates
from selfrag.gateway.identity.principal import Principal
from selfrag.gateway.identity.rules import RULES
from selfrag.gateway.peers import Peers
from selfrag.gateway.shadow import Shadows
from selfrag.gateway.validation import validate_scope
from selfrag.runtime.rpc import Context, time_remaining
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import current_ids
from selfrag.v1.scope_pb2 import REACH_UNSPECIFIED, Scope

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-.+")

current_principal: ContextVar[Principal] = ContextVar("current_principal")


class AuthInterceptor(grpc.aio.ServerInterceptor):
    def __init__(self, settings: Settings, peers: Peers, shadows: Shadows) -> None:
        self._shadows = shadows
        issuer = None
        if settings.auth.oidc_issuer:
            from selfrag.gateway.identity.oidc import Issuer  # It is slow to import.

            issuer = Issuer(settings.auth)
        self.keys = KeyCache(peers.key_lookup.FindKey, settings.auth.cache_seconds)
        self._authenticate = Authenticator(settings.auth, self.keys, issuer)
        self._rates = Rates(settings.limits.requests_per_second)
        limits = settings.limits
        self._queues = {
            name: Queue(
                limits.max_running, limits.max_waiting, learns=bool(name), min_running=limits.min_running
            )
            for name in {rule.queue for rule in RULES.values()}
        }

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        handler, method = await continuation(details), details.method
        # Health checks and reflection are gRPC's own, and tell nothing of any tenant.
        if handler is None or method.startswith("/grpc."):
            return handler

        async def unary(request: Any, context: Context) -> Any:
            async with self._shadows.live_call(method), self._admitted(method, request.scope, context):
                return await handler.unary_unary(request, context)

        async def stream(request: Any, context: Context) -> AsyncIterator[Any]:
            async with (
                self._shadows.live_call(method),
                self._admitted(method, request.scope, context),
                aclosing(handler.unary_stream(request, context)) as responses,
            ):
                async for response in responses:
                    if RULES[method].endless:
                        await self._authenticate(context)
                    yield response

        codecs = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, *codecs)
        return grpc.unary_unary_rpc_method_handler(unary, *codecs)

    @asynccontextmanager
    async def _admitted(self, method: str, scope: Scope, context: Context) -> AsyncIterator[None]:
        principal = await self._authenticate(context)
        if (rule := RULES.get(method)) is None:
            raise PermissionDeniedError(f"no role may call {method}")
        service, _, name = method.rpartition("/")
        principal.require(rule.roles, name)
        principal.claim(scope)
        scope.reach = principal.reach if service.endswith(".AuditService") else REACH_UNSPECIFIED
        validate_scope(scope)
        if name != "GetIdentity":  # It returns the scope, and is not recorded.
            _add_trace_ids(scope, context)
        current_principal.set(principal)
        if rule.limited:
            self._rates.take(scope.tenant)
        if rule.limited and not rule.endless:
            # A caller who set no deadline waits their turn, for as long as the server's own timeout allows.
            queue = self._queues[rule.queue]
            async with queue.slot(scope.tenant, time_remaining(), context.time_remaining()):
                yield
        else:
            yield


def _add_trace_ids(scope: Scope, context: Context) -> None:
    """Put the call's trace in its scope, so that its events name it."""
    headers = dict(tuple(context.invocation_metadata() or ()))
    parent = _TRACEPARENT.fullmatch(str(headers.get("traceparent", "")))
    trace_id, scope.span_id = current_ids()
    scope.trace_id = trace_id or (parent[1] if parent else secrets.token_hex(16))
