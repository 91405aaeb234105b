"""The overview's plots. Coordinates are percentages, so a plot can stretch without distorting its text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from operator import attrgetter

from selfrag.frontends.console.templating import duration
from selfrag.v1.audit_pb2 import Bucket

_DAY = 86_400
_TIME_TICKS = 5

Measure = Callable[[Bucket], float | None]
Format = Callable[[float], str]


@dataclass(frozen=True)
class Timeline:
    start: int
    """In seconds since 1970."""
    bucket_seconds: int
    buckets: int

    def slot(self, bucket: Bucket) -> int:
        return (bucket.start_time.seconds - self.start) // self.bucket_seconds

    def x(self, slot: int) -> float:
        return round(100 * (slot + 0.5) / self.buckets, 2)

    def time(self, slot: int) -> datetime:
        return datetime.fromtimestamp(self.start + slot * self.bucket_seconds, UTC)

    def ticks(self) -> list[tuple[float, str]]:
        days = self.buckets * self.bucket_seconds / _DAY
        form = "%H:%M" if days <= 1 else "%d %b" if days < 100 else "%b %Y"
        slots = range(self.buckets - 1, -1, -math.ceil(self.buckets / _TIME_TICKS))
        return [(self.x(slot), self.time(slot).strftime(form)) for slot in reversed(slots)]


@dataclass(frozen=True)
class Point:
    slot: int
    x: float
    y: float
    label: str


@dataclass(frozen=True)
class Series:
    points: list[Point]

    @property
    def lines(self) -> list[tuple[Point, Point]]:
        """Join adjacent points only, so that a bucket with no questions shows as a gap."""
        return [(left, right) for left, right in pairwise(self.points) if right.slot == left.slot + 1]


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[Series]


def plots(buckets: Sequence[Bucket], timeline: Timeline) -> list[Plot]:
    def plot(title: str, caption: str, top: float, format_value: Format, *measures: Measure) -> Plot:
        def point(bucket: Bucket, value: float) -> Point:
            slot = timeline.slot(bucket)
            label = (
                f"{timeline.time(slot):%Y-%m-%d %H:%M}: {format_value(value)} ({bucket.questions:,} asked)"
            )
            return Point(slot, timeline.x(slot), round(100 - 100 * value / top, 2), label)

        series = [
            Series([point(bucket, value) for bucket in buckets if (value := measure(bucket)) is not None])
            for measure in measures
        ]
        y_ticks = [(100 - 25.0 * step, format_value(top * step / 4)) for step in range(5)]
        return Plot(title, caption, timeline.ticks(), y_ticks, series)

    percent, score = "{:.0%}".format, "{:.2f}".format
    slowest = _round_up(max((bucket.max_seconds for bucket in buckets), default=4))
    latencies = attrgetter("mean_seconds"), attrgetter("max_seconds")
    return [
        plot("Retrieval rate", "questions that used a search", 1, percent, _retrieval_rate),
        plot("Support", "mean of each answer's weakest sentence", 1, score, _support),
        plot("Abstentions", "questions that got no answer", 1, percent, _abstention_rate),
        plot("Latency", "● mean, ○ slowest", slowest, duration, *latencies),
    ]


def _retrieval_rate(bucket: Bucket) -> float:
    return bucket.retrieved / bucket.questions


def _abstention_rate(bucket: Bucket) -> float:
    return bucket.abstained / bucket.questions


def _support(bucket: Bucket) -> float | None:
    return bucket.mean_support if bucket.HasField("mean_support") else None


def _round_up(seconds: float) -> float:
    """The top of an axis whose four steps are round numbers."""
    step = max(seconds, 0.004) / 4
    power = 10.0 ** math.floor(math.log10(step))
    return 4 * next(factor * power for factor in (1, 2, 5, 10) if factor * power >= step)
