"""The overview page: statistics of recent answers, and a check of the audit chain."""

import time
from dataclasses import dataclass

from google.protobuf.timestamp_pb2 import Timestamp
from starlette.responses import Response

from selfrag.errors import BrokenChainError, InvalidInputError
from selfrag.frontends.console.page_request import PageRequest, route
from selfrag.frontends.console.plots import Timeline, plots
from selfrag.frontends.console.quality import Quality
from selfrag.v1.audit_pb2 import ChainCheck, GetStatusResponse
from selfrag.v1.events_pb2 import RequestFilter

CHECKED_EVENTS = 10_000
_HOUR, _DAY = 3_600, 86_400


@dataclass(frozen=True)
class Period:
    name: str
    buckets: int
    bucket_seconds: int
    bucket_name: str


_PERIODS = {
    "1h": Period("Hour", 60, 60, "minute"),
    "24h": Period("24 hours", 24, _HOUR, "hour"),
    "7d": Period("7 days", 28, 6 * _HOUR, "six hours"),
    "30d": Period("30 days", 30, _DAY, "day"),
    "52w": Period("Year", 52, 7 * _DAY, "week"),
}


def show_overview(request: PageRequest) -> Response:
    period = _PERIODS.get(request.field("period") or "24h")
    if period is None:
        raise InvalidInputError(f"the period must be one of {', '.join(_PERIODS)}")
    audit, width = request.client.audit, period.bucket_seconds
    # The audit service aligns its buckets to the epoch. The last bucket includes the current time.
    end = (int(time.time()) // width + 1) * width
    timeline = Timeline(end - period.buckets * width, width, period.buckets)
    buckets, earlier = (
        audit.statistics(_between(stop - period.buckets * width, stop), bucket_seconds=width)
        for stop in (end, timeline.start)
    )
    try:
        status = audit.status(check_events=CHECKED_EVENTS)
    except BrokenChainError as error:
        status = GetStatusResponse(check=ChainCheck(fault=str(error)))
    return request.page(
        "overview.html",
        periods=_PERIODS,
        period=period,
        buckets=buckets,
        seconds=sum(bucket.mean_seconds * bucket.questions for bucket in buckets),
        plots=plots(buckets, timeline),
        quality=(Quality.of(buckets), Quality.of(earlier)),
        chain=status,
    )


def _between(start: int, end: int) -> RequestFilter:
    return RequestFilter(from_time=Timestamp(seconds=start), to_time=Timestamp(seconds=end))


ROUTES = [
    route("GET", "/overview", show_overview),
]
