"""The overview page: statistics of recent answers, and a check of the audit chain."""

import time
from dataclasses import dataclass

from google.protobuf.timestamp_pb2 import Timestamp
from starlette.responses import Response

from selfrag.client.audit import AuditClient
from selfrag.errors import BrokenChainError, InvalidInputError
from selfrag.frontends.console.page_request import PageRequest, route
from selfrag.frontends.console.plots import Timeline, plots
from selfrag.record.proof import Proof, verify_export
from selfrag.record.signatures import from_pem
from selfrag.v1.audit_pb2 import GetStatusResponse
from selfrag.v1.events_pb2 import RequestFilter

CHECKED_EVENTS = 1_000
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


@dataclass
class ChainCheck:
    status: GetStatusResponse | None = None
    proof: Proof | None = None
    fault: str = ""


def show_overview(request: PageRequest) -> Response:
    period = _PERIODS.get(request.field("period") or "24h")
    if period is None:
        raise InvalidInputError(f"the period must be one of {', '.join(_PERIODS)}")
    audit, width = request.client.audit, period.bucket_seconds
    # The audit service aligns its buckets to the epoch. The last bucket includes the current time.
    end = (int(time.time()) // width + 1) * width
    timeline = Timeline(end - period.buckets * width, width, period.buckets)
    where = RequestFilter(from_time=Timestamp(seconds=timeline.start), to_time=Timestamp(seconds=end))
    buckets = audit.statistics(where, bucket_seconds=width)
    return request.page(
        "overview.html",
        periods=_PERIODS,
        period=period,
        buckets=buckets,
        seconds=sum(bucket.mean_seconds * bucket.questions for bucket in buckets),
        plots=plots(buckets, timeline),
        chain=_check_chain(audit),
    )


def _check_chain(audit: AuditClient) -> ChainCheck:
    check = ChainCheck()
    try:
        check.status = audit.status()
        if head := check.status.head.sequence:
            lines = audit.export(omit_text=True, from_sequence=max(1, head - CHECKED_EVENTS + 1))
            check.proof = verify_export(lines, from_pem(check.status.public_keys))
    except BrokenChainError as error:
        check.fault = str(error)
    return check


ROUTES = [
    route("GET", "/overview", show_overview),
]
