"""Appends requests' events, and keeps the row by which each request is searched."""

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from selfrag.audit.store import audiences, fingerprints, reading
from selfrag.audit.store.tables import requests
from selfrag.audit.store.writer import Writer
from selfrag.errors import AlreadyExistsError, InvalidInputError, NotFoundError, SelfRagError
from selfrag.record.chain import Json
from selfrag.record.events import SOURCE_LABEL
from selfrag.runtime.key_file import Keys
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.events_pb2 import REVIEW_VERDICT_WITHDRAWN, Event
from selfrag.v1.gateway_pb2 import RATING_UNHELPFUL
from selfrag.v1.recorder_pb2 import AppendRequest
from selfrag.v1.scope_pb2 import PURPOSE_SHADOW, Scope

Row = dict[str, Any]

_NEW_ROW: Row = {
    **dict.fromkeys(("result_sequence", "support", "confidence", "seconds", "idempotency", "receipt")),
    **dict.fromkeys(("events", "outcome", "rating", "review", "review_sequence", "complaint_sequence"), 0),
    **dict.fromkeys(("retrieved", "prewritten", "erased"), False),
    "error_code": "",
}
_OF_TENANT = requests.c.tenant == sa.bindparam("name")
_BY_ID = sa.select(requests).where(_OF_TENANT, requests.c.id.in_(sa.bindparam("ids", expanding=True)))
_BY_KEY = sa.select(requests).where(_OF_TENANT, requests.c.idempotency == sa.bindparam("key"))
_UPDATE = requests.update().where(_OF_TENANT, requests.c.id == sa.bindparam("request"))


def record(writer: Writer, appends: Sequence[AppendRequest]) -> list[Json | SelfRagError]:
    """Write several calls' events at once. Return the receipt for each, or why it alone was refused."""
    connection, tenant = writer.connection, writer.tenant
    found = connection.execute(
        _BY_ID, {"name": tenant, "ids": [append.events[0].request_id for append in appends]}
    )
    rows = {row.id: row._asdict() for row in found}
    stored = set(rows)
    events: list[Event] = []
    refusals: dict[int, SelfRagError] = {}
    for index, append in enumerate(appends):
        try:
            events += _new_events(writer, rows, append, writer.sequence + len(events) + 1)
        except (AlreadyExistsError, InvalidInputError, NotFoundError) as error:
            refusals[index] = error
    erased = {name for name, row in rows.items() if row["erased"]}
    sequences = writer.append(events, erased=erased)
    audiences.save(writer, events)
    openings = {event.request_id: event for event in events if event.HasField("request")}
    for sequence, event in zip(sequences, events, strict=True):
        if event.HasField("request"):
            fingerprints.inherit(writer, event, sequence)
        elif event.result.WhichOneof("returned") and event.request_id not in erased:
            opening = openings.get(event.request_id) or _opening(writer, rows[event.request_id])
            fingerprints.save(writer, opening, event, sequence)
    for row in rows.values():
        if row["result_sequence"] and not row["receipt"]:
            row["receipt"] = json.dumps(writer.head)
    if new := [row for name, row in rows.items() if name not in stored]:
        connection.execute(requests.insert(), new)
    if stored:
        connection.execute(_UPDATE, [rows[name] | {"name": tenant, "request": name} for name in stored])
    return [refusals.get(index, writer.head) for index in range(len(appends))]


def annotate(writer: Writer, event: Event) -> None:
    """Append feedback, a review or a read to the request that it is about."""
    row = find(writer.connection, writer.tenant, event.request_id)
    [sequence] = writer.append([event], erased=[row["id"]] if row["erased"] else ())
    if not event.HasField("read"):
        _update_row(row, event, sequence)
        writer.connection.execute(_UPDATE, row | {"name": writer.tenant, "request": row["id"]})


def find(connection: sa.Connection, tenant: str, request_id: str) -> Row:
    row = (
        connection.execute(_BY_ID, {"name": tenant, "ids": [request_id]}).first()
        if request_id.isalnum()
        else None
    )
    if row is None:
        raise no_such_request(request_id)
    return row._asdict()


def could_have_asked(scope: Scope, first_event: Event) -> bool:
    asker = first_event.scope
    is_own = asker.end_user == scope.end_user and set(asker.groups) <= set(scope.groups)
    return is_own and asker.purpose != PURPOSE_SHADOW


def find_retry(connection: sa.Connection, keys: Keys, scope: Scope, idempotency_key: str) -> Row | None:
    key = _idempotency(keys, scope, idempotency_key)
    row = connection.execute(_BY_KEY, {"name": scope.tenant, "key": key}).first()
    return row._asdict() if row else None


def no_such_request(request_id: str) -> NotFoundError:
    return NotFoundError(f"there is no request {request_id[:64]!r} on the record")


def _new_events(writer: Writer, rows: dict[str, Row], append: AppendRequest, sequence: int) -> list[Event]:
    """Return the events that are not in the log yet, and bring the request's row up to date."""
    first = append.events[0]
    known = rows.get(first.request_id)
    if append.offset > (known["events"] if known else 0) or not (known or first.HasField("request")):
        raise InvalidInputError(f"earlier events of the request {first.request_id} are not in the log")
    source = first.scope.labels.get(SOURCE_LABEL, "")
    if not known and source.isalnum():
        # If its source was already erased, no later erasure would remove the words that it repeats.
        origin = writer.connection.execute(_BY_ID, {"name": writer.tenant, "ids": [source]}).first()
        if origin and origin.erased:
            raise NotFoundError(f"the request {source}, which this one repeats, was erased")
    row: Row = dict(known or _NEW_ROW | {"tenant": writer.tenant, "id": first.request_id})
    events = list(append.events[row["events"] - append.offset :])
    for index, event in enumerate(events):
        _update_row(row, event, sequence + index)
    row["events"] += len(events)
    if append.idempotency_key and row["result_sequence"] and not row["idempotency"]:
        row["idempotency"] = _idempotency(writer.keys, append.scope, append.idempotency_key)
        taken = any(other["idempotency"] == row["idempotency"] for other in rows.values())
        if taken or find_retry(writer.connection, writer.keys, append.scope, append.idempotency_key):
            raise AlreadyExistsError("another request with the same idempotency key finished first")
    rows[row["id"]] = row
    return events


def _opening(writer: Writer, row: Row) -> Event:
    """Read the first event of a request that was committed in several parts, as a streamed one is."""
    found = reading.intact_events(writer.connection, writer.keys, writer.tenant, [row["sequence"]])
    return next((logged.event for logged in found.values()), Event())


def _update_row(row: Row, event: Event, sequence: int) -> None:
    row["last_time"] = time = event.time.ToMicroseconds()
    match event.WhichOneof("payload"):
        case "request":
            row |= {"sequence": sequence, "time": time, "collection": event.scope.collection}
            row |= {
                "method": event.request.method,
                "model": event.request.model,
                "purpose": event.scope.purpose,
            }
        case "result":
            answer, verification = event.result.answer, event.result.verification
            segments = [*answer.segments, *verification.segments]
            checked = [segment for segment in segments if segment.outcome != trace.OUTCOME_UNVERIFIED]
            weakest = min(checked, key=lambda segment: segment.support, default=None)
            row |= {
                "result_sequence": sequence,
                "seconds": event.result.seconds,
                "retrieved": answer.retrieved,
                "prewritten": any(segment.reply or segment.reviewed for segment in answer.segments),
                "confidence": answer.confidence if answer.HasField("confidence") else None,
            }
            if weakest is not None:
                row |= {"support": weakest.support, "outcome": weakest.outcome}
            row["outcome"] = answer.outcome or row["outcome"]
        case "failure":
            row |= {"error_code": event.failure.code, "seconds": event.failure.seconds}
        case "feedback":
            row["rating"] = event.feedback.rating or row["rating"]
            if event.feedback.rating == RATING_UNHELPFUL:
                row["complaint_sequence"] = sequence
        case "review":
            is_withdrawn = event.review.verdict == REVIEW_VERDICT_WITHDRAWN
            row |= {"review": 0 if is_withdrawn else event.review.verdict, "review_sequence": sequence}


def _idempotency(keys: Keys, scope: Scope, key: str) -> str:
    return keys.blind(scope.tenant, "idempotency", scope.end_user, key)
