"""The templates, and the few ways in which they format a value. Everything that they print is escaped."""

import re
from functools import partial

from google.protobuf.timestamp_pb2 import Timestamp
from jinja2 import Environment, PackageLoader, StrictUndefined

from selfrag.frontends.sources import citation_notes
from selfrag.record.describe import event_detail, event_kind, words_for
from selfrag.text.answers import confidence_label, is_quoted, is_reply
from selfrag.v1.events_pb2 import ReviewVerdict
from selfrag.v1.gateway_pb2 import Rating
from selfrag.v1.trace_pb2 import AbstentionReason, Outcome

_WEB_URL = re.compile(r"https?://[^\s\x00-\x1f\x7f/\\][^\s\x00-\x1f\x7f]*", re.IGNORECASE | re.ASCII)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _time(stamp: Timestamp) -> str:
    return f"{stamp.ToDatetime():%Y-%m-%d %H:%M:%S}"


TEMPLATES = Environment(
    loader=PackageLoader("selfrag.frontends.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "abstention": partial(words_for, AbstentionReason),
    "outcome": partial(words_for, Outcome),
    "rating": partial(words_for, Rating),
    "verdict": partial(words_for, ReviewVerdict),
    "event_detail": event_detail,
    "event_kind": event_kind,
    "duration": duration,
    "number": "{:,}".format,
    "percent": "{:.0%}".format,
    "score": "{:.2f}".format,
    "time": _time,
    "confidence_label": confidence_label,
    "citation_notes": citation_notes,
}
TEMPLATES.tests |= {
    "day_or_empty": lambda text: bool(re.fullmatch(r"(\d{4}-\d\d-\d\d)?", text)),
    "quoted": is_quoted,
    "reply": is_reply,
    "web_url": lambda url: bool(_WEB_URL.fullmatch(url)),
}
