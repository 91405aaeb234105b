"""Erasure, which removes text, and retention, which removes bodies too. The headers stay."""

from collections.abc import Collection

import sqlalchemy as sa

from selfrag.audit.store import holds, recording, tags
from selfrag.audit.store.tables import (
    audiences,
    fingerprints,
    names,
    published,
    records,
    requests,
    texts,
    verdicts,
)
from selfrag.audit.store.tables import holds as holds_table
from selfrag.audit.store.tables import tags as tags_table
from selfrag.audit.store.writer import Writer
from selfrag.record.events import SOURCE_LABEL
from selfrag.runtime.database import in_batches
from selfrag.v1.audit_pb2 import EraseRequest, EraseResponse
from selfrag.v1.events_pb2 import Erasure, Event, Retention

RETIRED_AT_ONCE = 5_000


def erase(writer: Writer, request: EraseRequest, template: Event) -> EraseResponse:
    """Erase all of the target or none of it, and record that in events made from the `template`."""
    connection, tenant, target = writer.connection, writer.tenant, request.target
    key = holds.target_key(target, request.scope.collection)
    name_id = tags.known_ids(connection, writer.keys, tenant, [key]).get(key, "") if key else ""
    tagged = connection.execute(sa.select(tags_table).filter_by(tenant=tenant, name_id=name_id)).all()
    request_ids = {tag.request_id for tag in tagged if tag.role != tags.MENTION}
    if target.request_id:
        request_ids.add(recording.find(connection, tenant, target.request_id)["id"])
    derived = request_ids
    while derived := _derived(writer, derived) - request_ids:
        request_ids |= derived
    owners = {tag.sequence: "" for tag in tagged}
    for part in in_batches(request_ids):
        query = sa.select(records.c.sequence, records.c.request_id).where(records.c.request_id.in_(part))
        owners |= dict(connection.execute(query.where(records.c.tenant == tenant)).all())

    holds.refuse_if_held(connection, tenant, name_id, owners)
    sequences = [
        sequence
        for part in in_batches(sorted(owners))
        for sequence in connection.scalars(sa.select(texts.c.sequence).where(_rows(texts, tenant, part)))
    ]
    response = EraseResponse(requests=len(request_ids), events=len(sequences))
    if request.dry_run:
        return response

    _delete_text(writer, owners)
    for part in in_batches(request_ids):
        connection.execute(
            requests.update().where(requests.c.tenant == tenant, requests.c.id.in_(part)), {"erased": True}
        )
    if template.scope.end_user == target.end_user:
        template.scope.end_user = ""  # People may erase themselves.
    events = []
    for numbers in list(in_batches(sorted(sequences))) or [[]]:
        event = Event()
        event.CopyFrom(template)
        erased_requests = sorted({owners[number] for number in numbers} - {""})
        kind = target.WhichOneof("target") or ""
        event.erasure.CopyFrom(
            Erasure(kind=kind, request_ids=erased_requests, sequences=numbers, reason=request.reason)
        )
        events.append(event)
    writer.append(events)
    return response


def retire(writer: Writer, event: Event, before: int, *, published_only: bool) -> int:
    """Remove some of what is older than `before` and under no hold. Return how many events that was."""
    connection, tenant = writer.connection, writer.tenant
    # A recent review keeps its request from expiring, since erasure finds it through the request's names.
    active = sa.exists().where(
        requests.c.tenant == tenant, requests.c.id == records.c.request_id, requests.c.last_time >= before
    )
    due = sa.select(records.c.sequence, records.c.request_id).where(
        records.c.tenant == tenant,
        records.c.time < before,
        ~active,
        ~holds.covered(tenant),
    )
    if published_only:
        due = due.where(
            records.c.sequence <= sa.select(published.c.sequence).filter_by(tenant=tenant).scalar_subquery()
        )
    found = dict(connection.execute(due.order_by(records.c.time).limit(RETIRED_AT_ONCE)).all())
    if not found:
        return 0
    _delete_text(writer, found)
    for part in in_batches(found):
        connection.execute(
            records.update().where(_rows(records, tenant, part)),
            dict.fromkeys(("body", "request_id", "time")),
        )
    for ids in in_batches(set(found.values()) - {None}):
        connection.execute(requests.delete().where(requests.c.tenant == tenant, requests.c.id.in_(ids)))
        connection.execute(audiences.delete().filter_by(tenant=tenant).where(audiences.c.request_id.in_(ids)))
    event.retention.CopyFrom(Retention(through_sequence=max(found), events=len(found)))
    event.retention.before_time.FromMicroseconds(before)
    writer.append([event])
    return len(found)


def _derived(writer: Writer, request_ids: Collection[str]) -> set[str]:
    """The requests that repeated these ones' words: to repair their answers, or to serve a correction."""
    labels = [tags.label_key(SOURCE_LABEL, request_id) for request_id in request_ids]
    name_ids = tags.known_ids(writer.connection, writer.keys, writer.tenant, labels).values()
    labelled = sa.select(tags_table.c.request_id).filter_by(tenant=writer.tenant, role=tags.PARTY)
    found = (labelled.where(tags_table.c.name_id.in_(part)) for part in in_batches(name_ids))
    return {request_id for query in found for request_id in writer.connection.scalars(query)}


def _delete_text(writer: Writer, sequences: Collection[int]) -> None:
    """Delete the events' text and all that was made from it, and every name that nothing else refers to."""
    connection, tenant = writer.connection, writer.tenant
    name_ids: set[str] = set()
    for part in in_batches(sequences):
        for table in (texts, verdicts, fingerprints):
            connection.execute(table.delete().where(_rows(table, tenant, part)))
        untag = tags_table.delete().where(_rows(tags_table, tenant, part))
        name_ids.update(connection.scalars(untag.returning(tags_table.c.name_id)))
    unused = [
        ~sa.exists().where(table.c.tenant == tenant, table.c.name_id == names.c.id)
        for table in (tags_table, holds_table)
    ]
    for ids in in_batches(name_ids):
        connection.execute(names.delete().where(names.c.tenant == tenant, names.c.id.in_(ids), *unused))


def _rows(table: sa.Table, tenant: str, sequences: Collection[int]) -> sa.ColumnElement[bool]:
    return (table.c.tenant == tenant) & table.c.sequence.in_(sequences)
