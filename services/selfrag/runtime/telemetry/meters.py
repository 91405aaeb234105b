"""The metrics that any service has. Label values come from code or settings, never from a request."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from opentelemetry.metrics import CallbackOptions, Histogram, Meter, Observation

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)
_TOKENS = tuple(4**power for power in range(9))
_READ_SECONDS = 1


class PolledGauge:
    """A gauge that is read from a store at each scrape.

    A scrape waits only briefly, and a slow read serves the next one. After a read that failed the
    gauge is absent, since a zero or an old value would say that all is well.
    """

    def __init__(self, meter: Meter, name: str, description: str) -> None:
        self._read: Callable[[], int] | None = None
        self._reader: threading.Thread | None = None
        self._value: int | None = None
        meter.create_observable_gauge(name, [self._observe], "{message}", description)

    @contextmanager
    def reading(self, read: Callable[[], int]) -> Iterator[None]:
        self._read = read
        try:
            yield
        finally:
            self._read = self._value = None

    def _observe(self, _options: CallbackOptions) -> list[Observation]:
        if (read := self._read) is None:
            return []
        if self._reader and self._reader.is_alive():
            return []
        self._reader = threading.Thread(target=self._refresh, args=(read,), name="gauge", daemon=True)
        self._reader.start()
        self._reader.join(_READ_SECONDS)
        value = self._value
        return [] if value is None else [Observation(value)]

    def _refresh(self, read: Callable[[], int]) -> None:
        try:
            self._value = read()
        except Exception:
            self._value = None  # Whoever works with that store logs its outage.


class Meters:
    def __init__(self, meter: Meter) -> None:
        self.counter = meter.create_counter
        self._meter = meter
        self.calls = self.timer("rpc.server.call.duration", "gRPC calls served")
        self.http_requests = self.timer("http.server.request.duration", "HTTP requests served")
        self.model_calls = self.timer("gen_ai.client.operation.duration", "Calls that ran the generator")
        self.tokens = self.histogram("gen_ai.client.token.usage", "{token}", "Tokens in such a call", _TOKENS)
        self.cache_lookups = self.counter("selfrag.cache.lookups", "{lookup}", "Lookups in a cache")
        gauges = {
            "relay.backlog": "Events in the log that Kafka has not acknowledged",
            "consumer.lag": "Messages on the topic that the finetune group has not committed",
            "disk.free_bytes": "Free space on the disk of the data folder",
            "disk.reserve_bytes": "The free space below which documents are refused",
        }
        self.gauges = {name: PolledGauge(meter, f"selfrag.{name}", text) for name, text in gauges.items()}

    def histogram(self, name: str, unit: str, description: str, bounds: Sequence[float]) -> Histogram:
        return self._meter.create_histogram(
            name, unit, description, explicit_bucket_boundaries_advisory=bounds
        )

    def timer(self, name: str, description: str) -> Histogram:
        return self.histogram(name, "s", description, _SECONDS)
