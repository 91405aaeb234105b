"""Starts spans, and carries their context in `traceparent`."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

HEADER = "traceparent"

_propagator = TraceContextTextMapPropagator()


class Spans:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def start(
        self, name: str, kind: SpanKind, attributes: Mapping[str, Any], parent: Context | None = None
    ) -> AbstractContextManager[Span]:
        # By default a span would keep an exception's message, and that may quote a request.
        return self._tracer.start_as_current_span(
            name, parent, kind, attributes, record_exception=False, set_status_on_exception=False
        )

    def ids(self) -> tuple[str, str]:
        span = get_current_span().get_span_context()
        if not span.is_valid:
            return "", ""
        return f"{span.trace_id:032x}", f"{span.span_id:016x}" if span.trace_flags.sampled else ""

    def set_attribute(self, name: str, value: str) -> None:
        get_current_span().set_attribute(name, value)

    def headers(self) -> tuple[tuple[str, str], ...]:
        carrier: dict[str, str] = {}
        _propagator.inject(carrier)
        return tuple(carrier.items())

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


def remote_parent(header: str | bytes | None) -> Context:
    """Read `traceparent` only. `tracestate` and `baggage` are free text, so they are dropped."""
    text = header.decode("latin-1") if isinstance(header, bytes) else header
    return _propagator.extract({HEADER: text or ""})


def mark_failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)
