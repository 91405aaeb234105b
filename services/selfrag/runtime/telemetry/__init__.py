"""Traces, metrics and logs. docs/guides/telemetry.md is the reference.

The services call only these functions. Until `observed` turns telemetry on, they do nothing and
OpenTelemetry is not imported. Nothing passed to them may hold a user's words or a secret.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from selfrag.runtime.settings import Settings
    from selfrag.runtime.telemetry.meters import Meters
    from selfrag.runtime.telemetry.pipelines import Telemetry

T = TypeVar("T")

_active: "Telemetry | None" = None


@contextmanager
def observed(settings: "Settings", names: Collection[str]) -> Iterator[None]:
    """Set telemetry up for a process that runs the named services."""
    from selfrag.runtime.telemetry.logs import guarded_logs

    global _active
    telemetry = settings.telemetry
    service = f"selfrag-{next(iter(names))}" if len(names) == 1 else "selfrag"
    with ExitStack() as stack:
        stack.enter_context(guarded_logs(settings, service, current_ids))
        if telemetry.otlp_endpoint or telemetry.metrics_listen or telemetry.log_format == "json":
            from selfrag.runtime.telemetry.pipelines import open_telemetry

            _active = stack.enter_context(open_telemetry(telemetry, service))
        try:
            yield
        finally:
            _active = None


def server_interceptors(servicers: Collection[object]) -> list[Any]:
    """A server puts these before its other interceptors, so that refused calls are counted too."""
    return _active.server_interceptors(servicers) if _active else []


def client_interceptors() -> list[Any]:
    return _active.client_interceptors() if _active else []


def traced_call(method: str, call: Awaitable[T]) -> Awaitable[T]:
    """Observe a call to a service in this process."""
    return _active.local_calls.observe(method, call) if _active else call


def traced_http(app: "ASGIApp") -> "ASGIApp":
    return _active.traced_http(app) if _active else app


def current_ids() -> tuple[str, str]:
    """The ids of the current trace and span. The second is empty unless that span will be exported."""
    return _active.spans.ids() if _active else ("", "")


def trace_headers() -> tuple[tuple[str, str], ...]:
    """Return the headers that make a call part of the current trace."""
    return _active.spans.headers() if _active else ()


def consuming(message: Any, group: str) -> AbstractContextManager[object]:
    """A span around the handling of a Kafka message, in the trace that its headers name."""
    return _active.spans.consuming(message, group) if _active else nullcontext()


def set_span_attribute(name: str, value: str) -> None:
    if _active:
        _active.spans.set_attribute(name, value)


def active_meters() -> "Meters | None":
    return _active.meters if _active else None


def count_lookup(cache: str, *, hit: bool) -> None:
    if _active:
        _active.meters.cache_lookups.add(1, {"cache": cache, "result": "hit" if hit else "miss"})


def report_gauge(
    name: Literal["relay.backlog", "consumer.lag", "disk.free_bytes", "disk.reserve_bytes"],
    read: Callable[[], int],
) -> AbstractContextManager[object]:
    """Report a gauge whose value `read` fetches at each scrape. `read` may block or fail."""
    return _active.meters.gauges[name].reading(read) if _active else nullcontext()
