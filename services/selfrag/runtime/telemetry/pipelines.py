"""Builds OpenTelemetry's providers from the settings.

They are not made global, so no library can add spans of its own, which might hold text.
"""

import logging
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from opentelemetry.metrics import Meter, NoOpMeter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from selfrag.errors import PreconditionError
from selfrag.runtime.settings.telemetry import TelemetrySettings
from selfrag.runtime.telemetry.calls import ClientTracer, LocalTracer, ServerTracer, StreamPropagator
from selfrag.runtime.telemetry.meters import Meters
from selfrag.runtime.telemetry.spans import Spans
from selfrag.runtime.telemetry.web import HttpTracer
from selfrag.v1.gateway_pb2_grpc import GatewayServiceServicer

if TYPE_CHECKING:
    from starlette.types import ASGIApp

# A collector that is down must not delay shutdown.
_FLUSH_SECONDS = 2

logger = logging.getLogger(__name__)


class Telemetry:
    def __init__(self, spans: Spans, meter: Meter, *, log_calls: bool) -> None:
        self.spans = spans
        self.meters = Meters(meter)
        self.local_calls = LocalTracer(self.spans, self.meters)
        self._log_calls = log_calls

    def server_interceptors(self, servicers: Collection[object]) -> list[Any]:
        public = any(isinstance(servicer, GatewayServiceServicer) for servicer in servicers)
        return [ServerTracer(self.spans, self.meters, public=public, logged=public and self._log_calls)]

    def client_interceptors(self) -> list[Any]:
        return [ClientTracer(self.spans, self.meters), StreamPropagator(self.spans)]

    def traced_http(self, app: "ASGIApp") -> "ASGIApp":
        return HttpTracer(app, self.spans, self.meters)


@contextmanager
def open_telemetry(settings: TelemetrySettings, service: str) -> Iterator[Telemetry]:
    resource = Resource.create({"service.name": service, "service.version": version("selfrag")})
    with ExitStack() as stack:
        spans = stack.enter_context(_traces(settings, resource))
        listen = settings.metrics_listen
        meter = stack.enter_context(_metrics(listen, resource)) if listen else NoOpMeter("selfrag")
        yield Telemetry(spans, meter, log_calls=settings.log_format == "json")


@contextmanager
def _traces(settings: TelemetrySettings, resource: Resource) -> Iterator[Spans]:
    if not settings.otlp_endpoint:
        yield Spans(0, lambda _span: None)
        return
    from selfrag.runtime.telemetry.export import Exporter

    processor = BatchSpanProcessor(Exporter(settings.otlp_endpoint, resource))
    try:
        yield Spans(settings.trace_ratio, processor.on_end)
    finally:
        flushing = threading.Thread(target=processor.shutdown, name="flush", daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)


@contextmanager
def _metrics(listen: str, resource: Resource) -> Iterator[Meter]:
    from opentelemetry.exporter.prometheus import PrometheusMetricReader
    from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
    from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server

    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    reader = PrometheusMetricReader(scope_info_enabled=False, registry=registry)
    provider = MeterProvider([reader], resource, AlwaysOffExemplarFilter(), shutdown_on_exit=False)
    host, _, port = listen.rpartition(":")
    try:
        server, _ = start_http_server(int(port), host.strip("[]"), registry)
    except (OSError, UnicodeError):
        raise PreconditionError(
            f"cannot serve metrics on {listen}: the port is in use or the host is not this machine; "
            "see SELFRAG_TELEMETRY__METRICS_LISTEN"
        ) from None
    logger.info("Metrics are at http://%s:%d/metrics", host, server.server_port)
    try:
        yield provider.get_meter("selfrag")
    finally:
        server.shutdown()
        server.server_close()
        provider.shutdown()
