"""Spans and metrics for gRPC calls, by OpenTelemetry's RPC and GenAI conventions."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import grpc
from opentelemetry.trace import SpanKind

from selfrag.errors import SelfRagError
from selfrag.runtime.telemetry.meters import Meters
from selfrag.runtime.telemetry.spans import HEADER, Span, Spans, mark_failed, remote_parent
from selfrag.v1.generation_pb2 import Cost

T = TypeVar("T")

# Any other status is the caller's fault, and does not mark the span as failed.
_SERVER_FAULTS = {"UNKNOWN", "DEADLINE_EXCEEDED", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"}
# A caller's timer and ours differ a little, so a cancellation this near the deadline is the deadline.
_DEADLINE_SLACK = 0.05

logger = logging.getLogger(__name__)


class ServerTracer(grpc.aio.ServerInterceptor):
    """It wraps rpc.ServerInterceptor, whose handlers write their streams and abort with a status."""

    def __init__(self, spans: Spans, meters: Meters, *, public: bool, logged: bool) -> None:
        self._spans = spans
        self._meters = meters
        self._public = public
        self._logged = logged

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        handler = await continuation(details)
        # A name that has a handler is one of ours, so it is safe as a label.
        if handler is None or not details.method.startswith("/selfrag."):
            return handler
        inner, method = handler.unary_stream or handler.unary_unary, details.method[1:]
        parent = remote_parent(dict(details.invocation_metadata or ()).get(HEADER))

        async def serve(request: Any, context: Any) -> Any:
            started, status = time.perf_counter(), "OK"
            with self._spans.start(method, SpanKind.SERVER, _rpc_attributes(method), parent) as span:
                try:
                    return await inner(request, context)
                except BaseException as error:
                    status = _status(error, context)
                    raise
                finally:
                    self._record_call(span, method, status, time.perf_counter() - started)

        wrap: Any = (
            grpc.unary_stream_rpc_method_handler
            if handler.response_streaming
            else grpc.unary_unary_rpc_method_handler
        )
        return wrap(serve, handler.request_deserializer, handler.response_serializer)

    def _record_call(self, span: Span, method: str, status: str, seconds: float) -> None:
        _record_served(self._meters, span, method, status, seconds, public=self._public)
        if self._logged:
            fields = {"method": method, "status": status, "seconds": round(seconds, 6)}
            logger.info("%s ended with %s", method, status, extra={"call": fields})


class ClientTracer(grpc.aio.UnaryUnaryClientInterceptor):
    def __init__(self, spans: Spans, meters: Meters) -> None:
        self._spans = spans
        self._meters = meters

    async def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        method, started, status = details.method.decode()[1:], time.perf_counter(), "CANCELLED"
        with self._spans.start(method, SpanKind.CLIENT, _rpc_attributes(method)) as span:
            try:
                call = await continuation(_with_trace(details, self._spans), request)
                reply = await call
            except grpc.aio.AioRpcError as error:
                status = error.code().name  # The caller gets this error again from the call.
            else:
                status = "OK"
                _record_model_call(self._meters, span, reply, time.perf_counter() - started)
            finally:
                span.attributes["rpc.status_code"] = status
                if status != "OK":
                    mark_failed(span, status)
        return call


class LocalTracer:
    """A call within the process has no network between its two ends, so one span stands for both."""

    def __init__(self, spans: Spans, meters: Meters) -> None:
        self._spans = spans
        self._meters = meters

    async def observe(self, method: str, call: Awaitable[T]) -> T:
        started, status = time.perf_counter(), "CANCELLED"
        with self._spans.start(method, SpanKind.INTERNAL, _rpc_attributes(method)) as span:
            try:
                reply = await call
            except SelfRagError as error:
                status = error.code
                raise
            else:
                status = "OK"
                _record_model_call(self._meters, span, reply, time.perf_counter() - started)
                return reply
            finally:
                _record_served(
                    self._meters, span, method, status, time.perf_counter() - started, public=False
                )


class StreamPropagator(grpc.aio.UnaryStreamClientInterceptor):
    """The gateway only passes streams on, so the server's span is enough."""

    def __init__(self, spans: Spans) -> None:
        self._spans = spans

    async def intercept_unary_stream(self, continuation: Any, details: Any, request: Any) -> Any:
        return await continuation(_with_trace(details, self._spans), request)


def _record_served(
    meters: Meters, span: Span, method: str, status: str, seconds: float, *, public: bool
) -> None:
    span.attributes["rpc.status_code"] = status
    if status in _SERVER_FAULTS:
        mark_failed(span, status)
    meters.calls.record(
        seconds, {**_rpc_attributes(method), "rpc.status_code": status, "selfrag.public": public}
    )


def _record_model_call(meters: Meters, span: Span, reply: object, seconds: float) -> None:
    if not (isinstance(cost := getattr(reply, "cost", None), Cost) and cost.usage.ByteSize()):
        return
    operation = "text_completion" if cost.generator.native else "chat"
    name = cost.generator.model.rpartition("@")[0] or cost.generator.model
    model = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": cost.generator.backend,
        "gen_ai.request.model": name,
        "gen_ai.response.model": cost.generator.model,
    }
    span.name = f"{operation} {name}"
    span.attributes |= model
    meters.model_calls.record(seconds, model)
    for kind, count in (("input", cost.usage.input_tokens), ("output", cost.usage.output_tokens)):
        span.attributes[f"gen_ai.usage.{kind}_tokens"] = count
        meters.tokens.record(count, {**model, "gen_ai.token.type": kind})


def _rpc_attributes(method: str) -> dict[str, Any]:
    return {"rpc.system.name": "grpc", "rpc.method": method}


def _with_trace(details: Any, spans: Spans) -> Any:
    return details._replace(metadata=grpc.aio.Metadata(*(details.metadata or ()), *spans.headers()))


def _status(error: BaseException, context: Any) -> str:
    if isinstance(code := context.code(), grpc.StatusCode):
        return code.name
    if not isinstance(error, asyncio.CancelledError):
        return "UNKNOWN"
    remaining = context.time_remaining()
    return "DEADLINE_EXCEEDED" if remaining is not None and remaining < _DEADLINE_SLACK else "CANCELLED"
