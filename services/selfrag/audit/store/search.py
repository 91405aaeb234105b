"""Finds requests, and counts them."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import Any

import sqlalchemy as sa
from google.protobuf.timestamp_pb2 import Timestamp

from selfrag.audit.store import review_queue, tags
from selfrag.audit.store.tables import requests
from selfrag.audit.store.tables import tags as tags_table
from selfrag.runtime.key_file import Keys
from selfrag.runtime.settings import AuditSettings
from selfrag.v1 import events_pb2 as events
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.audit_pb2 import Bucket
from selfrag.v1.events_pb2 import RequestFilter
from selfrag.v1.gateway_pb2 import RATING_HELPFUL, RATING_UNHELPFUL
from selfrag.v1.scope_pb2 import PURPOSE_SHADOW, Scope

Condition = sa.ColumnElement[bool]
Rows = Sequence[dict[str, Any]]

_BUCKETS = 2_000
_UNKNOWN = "(not on the record)"
# A caller's question, as opposed to the platform's own traffic.
QUESTION = (requests.c.method == "Answer") & (requests.c.purpose == 0)
_SHADOW = requests.c.purpose == PURPOSE_SHADOW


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
        "rating": column.rating == wanted.rating,
        "review": column.review == wanted.review,
        "needs_review": review_queue.needs_review(settings) & QUESTION,
        "shadow": _SHADOW,
    }
    conditions = [plain[field.name] for field, _ in wanted.ListFields() if field.name in plain]

    named = _named(scope, wanted).values()
    ids = tags.known_ids(connection, keys, scope.tenant, [tag.key for tag in named])
    for tag in named:
        where = {"tenant": scope.tenant, "name_id": ids.get(tag.key, ""), "role": tag.role}
        tagged = sa.select(tags_table.c.request_id).filter_by(
            **where, **({"version": tag.version} if tag.version else {})
        )
        conditions.append(column.id.in_(tagged))
    return sa.and_(column.tenant == scope.tenant, *conditions)


def listed(wanted: RequestFilter) -> Condition:
    """No caller was told a shadow answer, so a list holds one only if the filter asks for it."""
    return sa.true() if wanted.shadow or wanted.request_id else ~_SHADOW


def without_unknown_names(
    connection: sa.Connection, keys: Keys, scope: Scope, wanted: RequestFilter
) -> RequestFilter:
    """Return the filter as it may be recorded. A name that the log lacks may be one that was erased."""
    named, recordable = _named(scope, wanted), deepcopy(wanted)
    known = tags.known_ids(connection, keys, scope.tenant, [tag.key for tag in named.values()])
    for (field, label), tag in named.items():
        if tag.key not in known and field == "labels":
            recordable.labels[label] = _UNKNOWN
        elif tag.key not in known:
            setattr(recordable, field, _UNKNOWN)
    return recordable


def _named(scope: Scope, wanted: RequestFilter) -> dict[tuple[str, str], tags.Tag]:
    """The tags that the filter asks for, by its field and, for a label, the label's key."""
    people = {"end_user": wanted.end_user, "subject": wanted.subject}
    named = {(kind, ""): tags.Tag((kind, value), tags.PARTY) for kind, value in people.items() if value}
    for label, value in wanted.labels.items():
        named["labels", label] = tags.Tag(tags.label_key(label, value), tags.PARTY)
    if wanted.document_id:
        key = tags.name_key("document", wanted.document_id, wanted.collection or scope.collection)
        named["document_id", ""] = tags.Tag(key, tags.CITED, wanted.document_version)
    return named


def count(connection: sa.Connection, condition: Condition) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(requests).where(condition)) or 0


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


def with_ids(connection: sa.Connection, condition: Condition, request_ids: Collection[str]) -> Rows:
    return _rows(connection, sa.select(requests).where(condition, requests.c.id.in_(request_ids)))


def among(connection: sa.Connection, condition: Condition, request_ids: set[str]) -> set[str]:
    return set(connection.scalars(sa.select(requests.c.id).where(condition, requests.c.id.in_(request_ids))))


def statistics(
    connection: sa.Connection, condition: Condition, bucket_seconds: int, settings: AuditSettings
) -> list[Bucket]:
    column, width = requests.c, bucket_seconds * 1_000_000

    sampled = review_queue.in_sample(settings)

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
        count(column.rating == RATING_HELPFUL).label("helpful"),
        count(column.rating == RATING_UNHELPFUL).label("unhelpful"),
        count(column.review == events.REVIEW_VERDICT_APPROVED).label("approved"),
        count(column.review == events.REVIEW_VERDICT_CORRECTED).label("corrected"),
        count(column.review == events.REVIEW_VERDICT_REJECTED).label("rejected"),
        count(sampled).label("sampled"),
        count(sampled & (column.review != 0)).label("sampled_reviewed"),
        count(sampled & column.review.not_in((0, events.REVIEW_VERDICT_APPROVED))).label("sampled_wrong"),
    ).where(condition, QUESTION)
    buckets = []
    for row in _rows(connection, statement.group_by("start").order_by(sa.desc("start")).limit(_BUCKETS)):
        seconds = row.pop("start") // 1_000_000
        buckets.append(Bucket(start_time=Timestamp(seconds=seconds), **row))
    return buckets[::-1]


def _rows(connection: sa.Connection, statement: sa.Executable) -> Rows:
    return [row._asdict() for row in connection.execute(statement)]
