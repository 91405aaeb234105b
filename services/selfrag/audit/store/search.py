"""Finds requests, and counts them."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from google.protobuf.timestamp_pb2 import Timestamp

from selfrag.audit.store import reading, tags
from selfrag.audit.store.tables import requests
from selfrag.audit.store.tables import tags as tags_table
from selfrag.runtime.key_file import Keys
from selfrag.runtime.settings import AuditSettings
from selfrag.text.answers import is_all_quoted
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.audit_pb2 import Bucket, RequestSummary
from selfrag.v1.events_pb2 import RequestFilter
from selfrag.v1.gateway_pb2 import RATING_UNHELPFUL, AnswerResponse
from selfrag.v1.scope_pb2 import Scope

Condition = sa.ColumnElement[bool]
Rows = Sequence[dict[str, Any]]

_BUCKETS = 2_000
# The columns that a summary copies as they are.
_SUMMARY_COLUMNS = (
    "method",
    "outcome",
    "support",
    "confidence",
    "retrieved",
    "model",
    "seconds",
    "error_code",
    "rating",
    "review",
    "review_sequence",
    "erased",
)
# A caller's question, as opposed to the platform's own traffic.
QUESTION = (requests.c.method == "Answer") & (requests.c.purpose == 0)


def matching(
    connection: sa.Connection, keys: Keys, scope: Scope, wanted: RequestFilter, settings: AuditSettings
) -> Condition:
    """Turn a filter into a condition on the tenant's requests."""
    column = requests.c
    plain: dict[str, Condition] = {
        "from_time": column.time >= wanted.from_time.ToMicroseconds(),
        "to_time": column.time < wanted.to_time.ToMicroseconds(),
        "model": (column.model == wanted.model)
        | column.model.startswith(f"{wanted.model}@", autoescape=True),
        "outcome": column.outcome == wanted.outcome,
        "min_support": column.support >= wanted.min_support,
        "max_support": column.support <= wanted.max_support,
        "collection": column.collection == wanted.collection,
        "method": column.method == wanted.method,
        "request_id": column.id == wanted.request_id,
        "needs_review": sa.and_(
            QUESTION,
            column.review == 0,
            ~column.erased,
            (column.confidence < settings.review_below_confidence)
            | (column.support < settings.review_below)
            | (column.outcome == trace.OUTCOME_PARTIALLY_SUPPORTED)
            | (column.rating == RATING_UNHELPFUL),
        ),
    }
    conditions = [plain[field.name] for field, _ in wanted.ListFields() if field.name in plain]

    people = {"end_user": wanted.end_user, "subject": wanted.subject}
    named = [tags.Tag((kind, value), tags.PARTY) for kind, value in people.items() if value]
    named += [tags.Tag(tags.label_key(*label), tags.PARTY) for label in wanted.labels.items()]
    if wanted.document_id:
        key = tags.name_key("document", wanted.document_id, wanted.collection or scope.collection)
        named.append(tags.Tag(key, tags.CITED, wanted.document_version))
    ids = tags.known_ids(connection, keys, scope.tenant, [tag.key for tag in named])
    for tag in named:
        where = {"tenant": scope.tenant, "name_id": ids.get(tag.key, ""), "role": tag.role}
        tagged = sa.select(tags_table.c.request_id).filter_by(
            **where, **({"version": tag.version} if tag.version else {})
        )
        conditions.append(column.id.in_(tagged))
    return sa.and_(column.tenant == scope.tenant, *conditions)


def newest(connection: sa.Connection, condition: Condition, before: int | None, limit: int) -> Rows:
    earlier = sa.true() if before is None else requests.c.sequence < before
    return _first(connection, condition & earlier, requests.c.sequence.desc(), limit)


def oldest(connection: sa.Connection, condition: Condition, after: int, limit: int) -> Rows:
    return _first(connection, condition & (requests.c.sequence > after), requests.c.sequence.asc(), limit)


def _first(connection: sa.Connection, condition: Condition, order: sa.ColumnElement[Any], limit: int) -> Rows:
    """Select and sort only the keys first, so that an index does the work however many requests match."""
    key = requests.c.tenant, requests.c.sequence
    found = connection.execute(sa.select(*key).where(condition).order_by(order).limit(limit)).all()
    if not found:
        return []
    chosen = requests.c.tenant == found[0].tenant, requests.c.sequence.in_([row.sequence for row in found])
    return _rows(connection, sa.select(requests).where(*chosen).order_by(order))


def among(connection: sa.Connection, condition: Condition, request_ids: set[str]) -> set[str]:
    return set(connection.scalars(sa.select(requests.c.id).where(condition, requests.c.id.in_(request_ids))))


def summaries(
    connection: sa.Connection, keys: Keys, tenant: str, rows: Rows, *, text: bool = True
) -> list[RequestSummary]:
    wanted = [sequence for row in rows for sequence in (row["sequence"], row["result_sequence"]) if sequence]
    events = {
        at: record.event(keys, text=text) for at, record in reading.at(connection, tenant, wanted).items()
    }
    found = []
    for row in rows:
        first, result = events[row["sequence"]], events.get(row["result_sequence"])
        request, scope = first.event.request, first.event.scope
        answer = result.event.result.answer if result else AnswerResponse()
        if first.erased:
            scope.end_user = scope.subject = ""
        summary = RequestSummary(
            request_id=row["id"],
            time=first.event.time,
            scope=scope,
            question=request.answer.question or request.verify.text or next(iter(request.search.queries), ""),
            answer=answer.text,
            quoted=is_all_quoted(answer),
            **{name: row[name] for name in _SUMMARY_COLUMNS},
        )
        found.append(summary)
    return found


def statistics(connection: sa.Connection, condition: Condition, bucket_seconds: int) -> list[Bucket]:
    column, width = requests.c, bucket_seconds * 1_000_000

    def count(holds: Condition) -> sa.ColumnElement[int]:
        return sa.func.sum(sa.case((holds, 1), else_=0))

    start = (column.time - column.time % sa.literal(width, sa.BigInteger)).label("start")
    statement = sa.select(
        start,
        sa.func.count().label("questions"),
        count(column.retrieved).label("retrieved"),
        count(column.outcome == trace.OUTCOME_ABSTAINED).label("abstained"),
        count(column.error_code != "").label("failed"),
        sa.func.avg(column.support).label("mean_support"),
        sa.func.avg(column.seconds).label("mean_seconds"),
        sa.func.max(column.seconds).label("max_seconds"),
    ).where(condition, QUESTION)
    buckets = []
    for row in _rows(connection, statement.group_by("start").order_by(sa.desc("start")).limit(_BUCKETS)):
        seconds = row.pop("start") // 1_000_000
        buckets.append(Bucket(start_time=Timestamp(seconds=seconds), **row))
    return buckets[::-1]


def _rows(connection: sa.Connection, statement: sa.Executable) -> Rows:
    return [row._asdict() for row in connection.execute(statement)]
