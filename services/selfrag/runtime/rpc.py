"""What every gRPC hop shares: errors as statuses and back, and the caller's deadline passed down."""

import asyncio
import json
import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import grpc

from selfrag.errors import CancelledError, OverloadedError, SelfRagError, UnavailableError
from selfrag.limits import MESSAGE_BYTES, TOKEN_CHARACTERS

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

MESSAGE_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", MESSAGE_BYTES),
]
CHANNEL_OPTIONS = [
    *MESSAGE_OPTIONS,
    ("grpc.lb_policy_name", "round_robin"),
    # A server closes old connections, and each time its name is looked up again to find new replicas.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
]
# Calls that change nothing, or that their server does only once. Without a method, the whole service.
_IDEMPOTENT = [
    *(
        {"service": f"selfrag.v1.{name}Service"}
        for name in ("Generation", "Critique", "Selection", "KeyLookup")
    ),
    {"service": "selfrag.v1.DocumentService", "method": "Search"},
    {"service": "selfrag.v1.RecorderService", "method": "Append"},
]
# One more try reaches another replica. More would let a call that crashes its server crash them all.
_RETRY = {
    "maxAttempts": 2,
    "initialBackoff": "0.1s",
    "maxBackoff": "0.1s",
    "backoffMultiplier": 1,
    "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
}
_PEER_OPTIONS = [
    *CHANNEL_OPTIONS,
    ("grpc.service_config", json.dumps({"methodConfig": [{"name": _IDEMPOTENT, "retryPolicy": _RETRY}]})),
    # A replica whose machine vanishes closes no connection, and would keep its share of the calls.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]
SERVER_OPTIONS = [
    *MESSAGE_OPTIONS,
    # Past its default of 8 KB, gRPC refuses a random share of the calls.
    ("grpc.max_metadata_size", TOKEN_CHARACTERS + 8_192),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]

# A status travels in a header, which peers limit to a few kilobytes.
_MESSAGE_CHARACTERS = 600
# Present on a status that selfrag raised, as opposed to one from the transport.
_RAISED_BY_SELFRAG = ("selfrag-error", "1")
# gRPC's standard trailer for when to retry. A negative value means never, which is right for most errors,
# because a service that returns one has already retried where that could help.
_RETRY_AFTER = "grpc-retry-pushback-ms"
# With `follow`, this stream never finishes, so a server that stops does not wait for it.
_TAIL = "/selfrag.v1.AuditService/Tail"
# gRPC reports each of these as a failure to connect, in a long line.
_TLS_FAULTS = {
    "CERTIFICATE_VERIFY_FAILED": "its certificate has expired, or is not from a trusted authority",
    "Hostname Verification": "its certificate is for another name",
    "not in peer certificate": "its certificate is for another name",
    "WRONG_VERSION_NUMBER": "it does not use TLS",
}

logger = logging.getLogger(__name__)
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


def time_remaining() -> float | None:
    """Seconds until the deadline of the call being served."""
    deadline = _deadline.get()
    return None if deadline is None else max(0.0, deadline - time.monotonic())


@contextmanager
def deadline_in(seconds: float | None) -> Iterator[None]:
    """Set the deadline that `time_remaining` reports and that calls to other services inherit."""
    token = _deadline.set(None if seconds is None else time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def error_for_caller(error: Exception, method: str) -> SelfRagError:
    """Return what a caller may learn of a handler's error. A bug's details stay in the log."""
    if not isinstance(error, SelfRagError):
        logger.error("%s failed", method, exc_info=error)
        return SelfRagError(f"{method} failed with {type(error).__name__}; the server's log has the details")
    message = str(error)[:_MESSAGE_CHARACTERS]
    if isinstance(error, OverloadedError):
        return OverloadedError(message, error.retry_after)
    return _error_kind(error.code)(message)


def _error_kind(code: str) -> type[SelfRagError]:
    return next((kind for kind in SelfRagError.__subclasses__() if kind.code == code), SelfRagError)


def error_from_status(error: Any, peer: str) -> SelfRagError:
    """Turn a failed call back into the error that its server raised."""
    kind, trailers = _error_kind(error.code().name), tuple(error.trailing_metadata() or ())
    if _RAISED_BY_SELFRAG in trailers:
        milliseconds = dict(trailers).get(_RETRY_AFTER, "")
        if kind is OverloadedError and milliseconds.isdecimal():
            return OverloadedError(error.details(), int(milliseconds) / 1000)
        return kind(error.details())
    # A stopping server cancels unfinished calls. Cancelling our own call does not raise this error.
    if kind in (UnavailableError, CancelledError):
        causes = [cause for marker, cause in _TLS_FAULTS.items() if marker in (error.details() or "")]
        return UnavailableError(": ".join([f"cannot reach {peer}", *causes[:1]]))
    return kind(f"the call to {peer} failed: {error.details()}")


class ServerInterceptor(grpc.aio.ServerInterceptor):
    """Gives every call a deadline, and every error its status."""

    def __init__(self, default_timeout: float) -> None:
        self._default_timeout = default_timeout
        self._calls: set[asyncio.Future[None]] = set()
        self._draining = False
        self._waits: set[asyncio.Timeout] = set()

    def drain(self) -> None:
        """End the streams that would never finish by themselves."""
        self._draining = True
        while self._waits:
            self._waits.pop().reschedule(0)

    async def wait_for_handlers(self, seconds: float) -> None:
        """Wait for the handlers that are still running. A cancelled one may have a record to write."""
        if self._calls:
            await asyncio.wait(self._calls, timeout=seconds)

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        handler = await continuation(details)
        if handler is None or not details.method.startswith("/selfrag."):
            return handler

        async def unary(request: Any, context: Context) -> Any:
            async with self._serving(details.method, context):
                return await handler.unary_unary(request, context)

        async def stream(request: Any, context: Context) -> None:
            responses: Any = handler.unary_stream(request, context)
            async with self._serving(details.method, context), aclosing(responses):
                if details.method == _TAIL and request.follow:
                    while (response := await self._next_unless_draining(responses)) is not None:
                        await context.write(response)
                else:
                    async for response in responses:
                        await context.write(response)

        codecs = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, *codecs)
        return grpc.unary_unary_rpc_method_handler(unary, *codecs)

    async def _next_unless_draining(self, responses: AsyncIterator[Any]) -> Any:
        if not self._draining:
            self._waits.add(wait := asyncio.timeout(None))
            try:
                async with wait:
                    return await anext(responses, None)
            except TimeoutError:
                if not wait.expired():
                    raise
            finally:
                self._waits.discard(wait)
        raise UnavailableError("the server is stopping")

    @asynccontextmanager
    async def _serving(self, method: str, context: Context) -> AsyncIterator[None]:
        remaining = context.time_remaining()
        _deadline.set(time.monotonic() + (self._default_timeout if remaining is None else remaining))
        self._calls.add(ended := asyncio.get_running_loop().create_future())
        try:
            yield
        except Exception as raised:
            error = error_for_caller(raised, method)
            wait = error.retry_after if isinstance(error, OverloadedError) else None
            retry = _RETRY_AFTER, str(-1 if wait is None else math.ceil(1000 * wait))
            await context.abort(grpc.StatusCode[error.code], str(error), (_RAISED_BY_SELFRAG, retry))
        finally:
            self._calls.remove(ended)
            ended.set_result(None)


class _PeerInterceptor(grpc.aio.UnaryUnaryClientInterceptor):
    def __init__(self, peer: str) -> None:
        self._peer = peer

    async def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        call = await continuation(details._replace(timeout=details.timeout or time_remaining()), request)
        try:
            return await call
        except grpc.aio.AioRpcError as error:
            raise error_from_status(error, self._peer) from None


async def read_stream(method: Any, request: Any, peer: str) -> AsyncGenerator[Any]:
    """Call another service's streaming method, with the deadline and errors that a unary call has."""
    call = method(request, timeout=time_remaining())
    try:
        async for response in call:
            yield response
    except grpc.aio.AioRpcError as error:
        raise error_from_status(error, peer) from None
    finally:
        call.cancel()


def open_channel(
    service: str, address: str, credentials: grpc.ChannelCredentials | None = None
) -> grpc.aio.Channel:
    """A channel to another service, whose calls inherit the deadline and raise selfrag's errors."""
    from selfrag.runtime.telemetry import client_interceptors  # A client has no need of it.

    interceptors: Any = [_PeerInterceptor(f"the {service} service"), *client_interceptors()]
    # A socket in the file system is guarded by its folder's permissions.
    if credentials and not address.startswith("unix:"):
        return grpc.aio.secure_channel(address, credentials, _PEER_OPTIONS, interceptors=interceptors)
    return grpc.aio.insecure_channel(address, _PEER_OPTIONS, interceptors=interceptors)
