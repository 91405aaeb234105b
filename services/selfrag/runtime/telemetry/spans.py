"""Starts spans, and carries their context in `traceparent`.

The spans are our own because the SDK's check and copy every attribute under a lock, and cost several times
as much. Ours also cannot keep an exception's message, which may quote a request.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from typing import Any, Self

from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision, TraceIdRatioBased
from opentelemetry.trace import SpanContext, SpanKind, TraceFlags, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

HEADER = "traceparent"

_propagator = TraceContextTextMapPropagator()
_ids = RandomIdGenerator()
_current: ContextVar["Span | None"] = ContextVar("span", default=None)


@dataclass(slots=True)
class Span:
    """It is the current span within its `with` block."""

    name: str
    kind: SpanKind
    attributes: dict[str, Any]
    context: SpanContext
    parent: SpanContext | None
    on_end: Callable[[Any], None]
    started: int = field(default_factory=time.time_ns)
    ended: int = 0
    _token: Token["Span | None"] = field(init=False)

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_error: object) -> None:
        _current.reset(self._token)
        del self._token
        self.ended = time.time_ns()
        self.on_end(self)


class Spans:
    def __init__(self, ratio: float, on_end: Callable[[Any], None]) -> None:
        self._sampler = TraceIdRatioBased(ratio)
        self._on_end = on_end

    def start(
        self, name: str, kind: SpanKind, attributes: dict[str, Any], parent: SpanContext | None = None
    ) -> Span:
        """Without a `parent` from another process, the span is a child of the current one."""
        if parent is None and (current := _current.get()):
            parent = current.context
            trace_id, flags = parent.trace_id, parent.trace_flags
        else:
            trace_id = parent.trace_id if parent else _ids.generate_trace_id()
            # The trace id alone decides, so every process agrees, and the log need not keep the decision.
            flags = TraceFlags(
                self._sampler.should_sample(None, trace_id, name).decision is not Decision.DROP
            )
        context = SpanContext(trace_id, _ids.generate_span_id(), False, flags)
        return Span(name, kind, attributes, context, parent, self._on_end)

    def ids(self) -> tuple[str, str]:
        if (span := _current.get()) is None:
            return "", ""
        context = span.context
        return f"{context.trace_id:032x}", f"{context.span_id:016x}" if context.trace_flags.sampled else ""

    def set_attribute(self, name: str, value: str) -> None:
        # A task may outlive the span that it inherited, which the exporter's thread may be reading by then.
        if (span := _current.get()) and not span.ended:
            span.attributes[name] = value

    def headers(self) -> tuple[tuple[str, str], ...]:
        if (span := _current.get()) is None:
            return ()
        context = span.context
        return ((HEADER, f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"),)

    @contextmanager
    def consuming(self, message: Any, group: str) -> Iterator[None]:
        attributes = {
            "messaging.system": "kafka",
            "messaging.operation.name": "process",
            "messaging.operation.type": "process",
            "messaging.destination.name": message.topic,
            "messaging.destination.partition.id": str(message.partition),
            "messaging.consumer.group.name": group,
            "messaging.kafka.offset": message.offset,
        }
        parent = remote_parent(dict(message.headers).get(HEADER))
        with self.start(f"process {message.topic}", SpanKind.CONSUMER, attributes, parent) as span:
            try:
                yield
            except Exception as error:
                mark_failed(span, type(error).__name__)
                raise


def remote_parent(header: str | bytes | None) -> SpanContext | None:
    """Read `traceparent` only. `tracestate` and `baggage` are free text, so they are dropped."""
    text = header.decode("latin-1") if isinstance(header, bytes) else header
    context = get_current_span(_propagator.extract({HEADER: text})).get_span_context() if text else None
    return context if context and context.is_valid else None


def mark_failed(span: Span, kind: str) -> None:
    span.attributes["error.type"] = kind
