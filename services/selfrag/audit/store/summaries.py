"""Describes requests for a list, from their rows and a few of their events."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from google.protobuf.timestamp_pb2 import Timestamp

from selfrag.audit.store import audiences, reading, review_queue, search
from selfrag.audit.store.tables import requests
from selfrag.record.events import SHADOW_SUFFIX
from selfrag.runtime.key_file import Keys
from selfrag.runtime.settings import AuditSettings
from selfrag.text.answers import is_all_quoted
from selfrag.v1.audit_pb2 import LoggedEvent, RequestSummary, SourceSummary
from selfrag.v1.gateway_pb2 import GAP_KIND_CONFLICT, AnswerResponse
from selfrag.v1.scope_pb2 import Scope

# The columns that a summary copies as they are.
_COLUMNS = (
    *("method", "outcome", "support", "confidence", "retrieved", "model", "seconds", "error_code"),
    *("rating", "review", "review_sequence", "erased"),
)
_EVENTS = ("sequence", "result_sequence", "complaint_sequence")
_QUOTE_CHARACTERS = 500


def summaries(
    connection: sa.Connection,
    keys: Keys,
    tenant: str,
    rows: search.Rows,
    settings: AuditSettings,
    *,
    text: bool = True,
) -> list[RequestSummary]:
    """A damaged request is marked, so that it does not hide the others."""
    wanted = [row[name] for row in rows for name in _EVENTS if row[name]]
    events = reading.intact_events(connection, keys, tenant, wanted, text=text)
    in_sample = (requests.c.tenant == tenant) & review_queue.in_sample(settings)
    sampled = search.among(connection, in_sample, {row["id"] for row in rows})
    found = []
    for row in rows:
        time = Timestamp()
        time.FromMicroseconds(row["time"])
        damaged = any(row[name] and row[name] not in events for name in _EVENTS)
        found.append(
            RequestSummary(
                request_id=row["id"],
                time=time,
                sampled=row["id"] in sampled,
                damaged=damaged,
                **{name: row[name] for name in _COLUMNS},
                **(
                    {}
                    if damaged
                    else _from_events(*(events.get(row[name], LoggedEvent()) for name in _EVENTS))
                ),
            )
        )
    return found


def add_live_requests(
    connection: sa.Connection,
    keys: Keys,
    scope: Scope,
    page: Iterable[RequestSummary],
    settings: AuditSettings,
) -> None:
    """Give each shadow request of a page the summary of the live request that it repeated."""
    shadows = {summary.request_id: summary for summary in page if summary.request_id.endswith(SHADOW_SUFFIX)}
    if shadows:
        readable = (requests.c.tenant == scope.tenant) & audiences.is_readable(keys, scope)
        rows = search.with_ids(connection, readable, [name.removesuffix(SHADOW_SUFFIX) for name in shadows])
        for live in summaries(connection, keys, scope.tenant, rows, settings):
            shadows[live.request_id + SHADOW_SUFFIX].live.CopyFrom(live)


def _from_events(first: LoggedEvent, result: LoggedEvent, complaint: LoggedEvent) -> dict[str, Any]:
    request, scope, answer = first.event.request, first.event.scope, result.event.result.answer
    if first.erased:
        scope.end_user = scope.subject = ""
    return {
        "scope": scope,
        "question": request.answer.question or request.verify.text or next(iter(request.search.queries), ""),
        "answer": answer.text,
        "quoted": is_all_quoted(answer),
        "conflict": any(gap.kind == GAP_KIND_CONFLICT for gap in answer.gaps),
        "comment": complaint.event.feedback.comment,
        "source": None if result.erased else _source(answer),
    }


def _source(answer: AnswerResponse) -> SourceSummary | None:
    sources = [(c.document_id, c.section, c.quote) for segment in answer.segments for c in segment.citations]
    sources += [(near.document_id, near.section, near.text) for near in answer.abstention.nearest]
    if not sources:
        return None
    document_id, section, quote = sources[0]
    return SourceSummary(document_id=document_id, section=section, quote=quote[:_QUOTE_CHARACTERS])
