"""Deciding recorded questions again under another policy."""

from collections import Counter, deque
from dataclasses import dataclass

from starlette.datastructures import QueryParams
from starlette.responses import Response

from selfrag.algorithm.policy_overrides import parse_policy
from selfrag.client.audit import AuditClient
from selfrag.errors import InvalidInputError
from selfrag.frontends.console.filters import read_filter
from selfrag.frontends.console.page_request import PageRequest
from selfrag.frontends.console.terms import plain_reason
from selfrag.record.describe import words_for
from selfrag.v1 import audit_pb2 as pb
from selfrag.v1.events_pb2 import RequestFilter
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.trace_pb2 import ActionKind

SHOWN = 50
_FILTERS = ("from", "to", "subject")


@dataclass(frozen=True)
class Difference:
    result: pb.ReplayResponse
    summary: pb.RequestSummary | None
    """None if the reader's groups withhold the request."""
    reasons: list[str]
    missing: list[str]


def replay(request: PageRequest) -> Response:
    audit = request.client.audit
    where = read_filter(QueryParams({name: request.field(name) for name in _FILTERS}))
    counts = Counter[str]()
    latest = deque[pb.ReplayResponse](maxlen=SHOWN)
    for result in audit.replay(_policy(request), where):
        counts[words_for(pb.ReplayResult, result.result)] += 1
        if result.result in (pb.REPLAY_RESULT_CHANGED, pb.REPLAY_RESULT_UNDECIDED):
            latest.appendleft(result)
    differences = [_difference(audit, result) for result in latest]
    return request.page("replay.html", counts=counts, differences=differences)


def _policy(request: PageRequest) -> Policy:
    fields = {"preset": request.field("preset")}
    for override in request.field("overrides").replace(",", " ").split():
        name, equals, value = override.partition("=")
        if not equals:
            raise InvalidInputError(f"a change is written FIELD=VALUE, not {override[:40]!r}")
        fields[name] = value
    return parse_policy(fields)


def _difference(audit: AuditClient, result: pb.ReplayResponse) -> Difference:
    found = audit.list_requests(RequestFilter(request_id=result.request_id)).requests
    return Difference(
        result,
        found[0] if found else None,
        [plain_reason(rejection.reason) for rejection in result.rejections],
        list(dict.fromkeys(words_for(ActionKind, action.kind) for action in result.missing)),
    )
