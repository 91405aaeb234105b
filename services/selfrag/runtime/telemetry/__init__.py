"""Traces, metrics and logs. docs/telemetry.md is the reference.

The services call only these functions. Until `observed` turns telemetry on, they do nothing and
OpenTelemetry is not imported. Nothing passed to them may hold a user's words or a secret.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from selfrag.runtime.settings import Settings
    from selfrag.runtime.telemetry.pipelines import Telemetry
    from selfrag.v1.events_pb2 import Event

_active: "Telemetry | None" = None


@contextmanager
def observed(settings: "Settings", names: Collection[str]) -> Iterator[None]:
    """Set telemetry up for a process that runs the named services."""
    from selfrag.runtime.telemetry.logs import guarded_logs

    global _active
    wanted = settings.telemetry
    service = f"selfrag-{next(iter(names))}" if len(names) == 1 else "selfrag"
    with ExitStack() as stack:
        stack.enter_context(guarded_logs(settings, service, current_ids))
        if wanted.otlp_endpoint or wanted.metrics_listen or wanted.log_format == "json":
            from selfrag.runtime.telemetry.pipelines import open_telemetry

            _active = stack.enter_context(open_telemetry(wanted, service))
        try:
            yield
        finally:
            _active = None


def server_interceptors(servicers: Collection[object]) -> list[Any]:
    """They go first, so that they see what the others refuse."""
    return _active.server_interceptors(servicers) if _active else []


def client_interceptors() -> list[Any]:
    return _active.client_interceptors() if _active else []


def traced_http(app: "ASGIApp") -> "ASGIApp":
    return _active.traced_http(app) if _active else app


def current_ids() -> tuple[str, str]:
    """The ids of the current trace and span. The second is empty unless that span will be exported."""
    return _active.spans.ids() if _active else ("", "")


def trace_headers() -> tuple[tuple[str, str], ...]:
    """What makes a call part of the current trace."""
    return _active.spans.headers() if _active else ()


def consuming(message: Any, group: str) -> AbstractContextManager[object]:
    """A span around the handling of a Kafka message, in the trace that its headers name."""
    return _active.spans.consuming(message, group) if _active else nullcontext()


def count_events(opening: "Event", committed: "Sequence[Event]") -> None:
    """Derive metrics from a call's events, once they are on the record."""
    if _active:
        _active.answers.count(opening, committed)


def count_lookup(cache: str, *, hit: bool) -> None:
    if _active:
        _active.meters.cache_lookups.add(1, {"cache": cache, "result": "hit" if hit else "miss"})


def gauging(
    name: Literal["relay.backlog", "consumer.lag"], read: Callable[[], int]
) -> AbstractContextManager[object]:
    """Report a level that `read` fetches at each scrape. It may block, and it may fail."""
    return _active.meters.levels[name].reading(read) if _active else nullcontext()
