"""The index of the corrections and rejections that change later answers. Their text stays in the events."""

import json
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from selfrag.audit.store import audiences, reading
from selfrag.audit.store.recording import Row
from selfrag.audit.store.tables import requests, verdicts
from selfrag.audit.store.writer import Writer
from selfrag.record.describe import words_for
from selfrag.record.events import trace_of
from selfrag.runtime.key_file import Keys
from selfrag.text.words import folded_question
from selfrag.v1 import events_pb2 as events
from selfrag.v1.gateway_pb2 import AnswerResponse, Reviewed
from selfrag.v1.passage_pb2 import Filter
from selfrag.v1.recorder_pb2 import ListVerdictsRequest
from selfrag.v1.scope_pb2 import REACH_GROUPS, Scope
from selfrag.v1.trace_pb2 import ACTION_KIND_RESOLVE

# Each listed question is decrypted for every request, so their number is bounded.
LISTED = 200
_ANY = (
    sa.select(verdicts.c.sequence).filter_by(tenant=sa.bindparam("name"), context=sa.bindparam("of")).limit(1)
)


def update(writer: Writer, row: Row, review: events.Review) -> None:
    """Put the review that was just appended in the place of the one in the request's earlier `row`."""
    connection, keys, tenant = writer.connection, writer.keys, writer.tenant
    connection.execute(verdicts.delete().filter_by(tenant=tenant, sequence=row["review_sequence"]))
    overrules = review.verdict in (events.REVIEW_VERDICT_CORRECTED, events.REVIEW_VERDICT_REJECTED)
    if not overrules or review.this_request_only or row["purpose"]:
        return
    recorded = [record.event(keys).event for record in reading.of_requests(connection, tenant, [row["id"]])]
    asked = recorded[0].request.answer
    # The answer to a follow-up, or one from what the user told us, need not fit the same words from another.
    steps = (entry.step for entry in trace_of(recorded))
    if asked.choices or any(step.action.kind == ACTION_KIND_RESOLVE or step.memories for step in steps):
        return
    values = {
        "tenant": tenant,
        "sequence": writer.sequence,
        "request_id": row["id"],
        "context": _context(keys, tenant, row["collection"], asked.filter),
        "question": _question(keys, tenant, asked.question),
    }
    connection.execute(verdicts.insert(), values)


def questions(connection: sa.Connection, keys: Keys, request: ListVerdictsRequest) -> dict[str, str]:
    """The reviewed questions by request id: first those in the same words, and then the newest."""
    scope = request.scope
    context = _context(keys, scope.tenant, scope.collection, request.filter)
    # Every answer asks, and building the full query takes longer than finding that there is no verdict.
    if connection.execute(_ANY, {"name": scope.tenant, "of": context}).first() is None:
        return {}
    is_same = verdicts.c.question == _question(keys, scope.tenant, request.question)
    query = _readable(keys, scope).where(verdicts.c.context == context)
    rows = connection.execute(query.order_by(is_same.desc(), verdicts.c.sequence.desc()).limit(LISTED))
    opened = _intact(connection, keys, scope.tenant, [row.sequence for row in rows])
    return {event.request_id: event.request.answer.question for event in opened.values()}


def answers(
    connection: sa.Connection, keys: Keys, scope: Scope, request_ids: Collection[str]
) -> list[AnswerResponse]:
    """The reviewed answers with their verdicts, newest verdict first."""
    query = _readable(keys, scope).where(verdicts.c.request_id.in_(request_ids))
    pairs = [
        (row.result_sequence, row.review)
        for row in connection.execute(query.order_by(verdicts.c.sequence.desc()))
    ]
    opened = _intact(connection, keys, scope.tenant, [sequence for pair in pairs for sequence in pair])
    found = []
    for result, review in pairs:
        if result in opened and review in opened:
            found.append(opened[result].result.answer)
            found[-1].later_review.CopyFrom(as_reviewed(opened[review]))
    return found


def as_reviewed(event: events.Event) -> Reviewed:
    """What a caller may know of a review, which leaves out the reviewer's note."""
    return Reviewed(
        verdict=words_for(events.ReviewVerdict, event.review.verdict),
        reviewer=event.scope.end_user,
        time=event.time,
        request_id=event.request_id,
        correction=event.review.correction,
    )


def _readable(keys: Keys, scope: Scope) -> sa.Select[*tuple[Any, ...]]:
    reader = Scope(tenant=scope.tenant, groups=scope.groups, reach=REACH_GROUPS)
    reviewed = (requests.c.tenant == verdicts.c.tenant) & (requests.c.id == verdicts.c.request_id)
    return (
        sa.select(requests.c.sequence, requests.c.result_sequence, verdicts.c.sequence.label("review"))
        .join_from(verdicts, requests, reviewed)
        .where(verdicts.c.tenant == scope.tenant, audiences.is_readable(keys, reader))
    )


def _intact(
    connection: sa.Connection, keys: Keys, tenant: str, sequences: Collection[int]
) -> dict[int, events.Event]:
    """An event that was edited or erased is never served."""
    found = reading.intact_events(connection, keys, tenant, sequences)
    return {sequence: logged.event for sequence, logged in found.items() if not logged.erased}


def _context(keys: Keys, tenant: str, collection: str, where: Filter) -> str:
    conditions = sorted((condition.key, sorted(condition.values)) for condition in where.conditions)
    dates = where.as_of, where.effective_from_earliest, where.effective_from_latest
    return keys.blind(tenant, "context", json.dumps([collection, conditions, dates]))


def _question(keys: Keys, tenant: str, question: str) -> str:
    return keys.blind(tenant, "question", folded_question(question))
