"""Sends spans over OTLP. OpenTelemetry's exporter does the connecting and retrying."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2 as otlp
from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import SpanKind

_KINDS: dict[SpanKind, Any] = {kind: otlp.Span.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}
_FIELDS = {bool: "bool_value", int: "int_value", float: "double_value"}


class Exporter(OTLPSpanExporter):
    def __init__(self, endpoint: str, resource: Resource) -> None:
        super().__init__(endpoint)
        self._resource = [_attribute(*pair) for pair in resource.attributes.items()]

    def _translate_data(self, data: Sequence[Any]) -> ExportTraceServiceRequest:
        request = ExportTraceServiceRequest()
        batch = request.resource_spans.add(resource={"attributes": self._resource})
        encoded = batch.scope_spans.add(scope={"name": "selfrag"}).spans
        for span in data:
            parent = span.parent
            remote = otlp.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK if parent and parent.is_remote else 0
            encoded.add(
                trace_id=span.context.trace_id.to_bytes(16),
                span_id=span.context.span_id.to_bytes(8),
                parent_span_id=parent.span_id.to_bytes(8) if parent else None,
                flags=otlp.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK | remote,
                name=span.name,
                kind=_KINDS[span.kind],
                start_time_unix_nano=span.started,
                end_time_unix_nano=span.ended,
                attributes=[_attribute(*pair) for pair in span.attributes.items()],
                status={"code": otlp.Status.STATUS_CODE_ERROR} if "error.type" in span.attributes else None,
            )
        return request


@lru_cache(1024, typed=True)
def _attribute(name: str, value: object) -> KeyValue:
    """Most attributes repeat from span to span, and copying one is cheaper than building it."""
    field = _FIELDS.get(type(value))
    typed: Any = {field: value} if field else {"string_value": str(value)}
    return KeyValue(key=name, value=typed)
