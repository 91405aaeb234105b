"""Legal holds, and the events that they cover."""

import secrets
from collections.abc import Collection

import sqlalchemy as sa

from selfrag.audit.store import reading, recording, tags
from selfrag.audit.store.tables import holds, records
from selfrag.audit.store.tables import tags as tags_table
from selfrag.audit.store.writer import Writer
from selfrag.errors import NotFoundError, PreconditionError
from selfrag.record.events import SHADOW_SUFFIX
from selfrag.runtime.database import in_batches
from selfrag.runtime.key_file import Keys
from selfrag.v1.events_pb2 import Event, Hold, Target


def target_key(target: Target, collection: str) -> tags.Key | None:
    kind = target.WhichOneof("target")
    if kind in ("end_user", "subject", "document_id"):
        return tags.name_key(kind.removesuffix("_id"), getattr(target, kind), collection)
    return None


def place(writer: Writer, event: Event) -> Hold:
    """Place the hold in `event`. A hold on a name also covers that name's future requests."""
    target, key = event.hold.target, target_key(event.hold.target, event.scope.collection)
    if target.request_id:
        recording.find(writer.connection, writer.tenant, target.request_id)
    event.hold.id = secrets.token_hex(8)
    [sequence] = writer.append([event])
    name_id = tags.ids(writer.connection, writer.keys, writer.tenant, [key])[key] if key else None
    row = {
        "id": event.hold.id,
        "sequence": sequence,
        "name_id": name_id,
        "request_id": target.request_id or None,
    }
    writer.connection.execute(holds.insert(), row | {"tenant": writer.tenant})
    return event.hold


def release(writer: Writer, event: Event) -> None:
    named = holds.c.tenant == writer.tenant, holds.c.id == event.hold.id
    if not event.hold.id.isalnum() or not writer.connection.execute(holds.delete().where(*named)).rowcount:
        raise NotFoundError(f"there is no hold {event.hold.id[:64]!r}; `selfrag audit holds list` shows them")
    writer.append([event])


def active(connection: sa.Connection, keys: Keys, tenant: str) -> list[Hold]:
    sequences = list(connection.scalars(sa.select(holds.c.sequence).where(holds.c.tenant == tenant)))
    placed = reading.at(connection, tenant, sequences)
    return [placed[sequence].event(keys).event.hold for sequence in sorted(placed)]


def covered(tenant: str, hold_id: str | None = None) -> sa.ColumnElement[bool]:
    """The condition on `records` of being under that hold, or under any.

    A request is held whole. Without its first event, the rest could be neither found nor erased.
    A shadow request is held with its live request.
    """
    held = sa.select(holds).filter_by(tenant=tenant, **({"id": hold_id} if hold_id else {})).subquery().c
    tag = tags_table.c
    named = tag.tenant == tenant, tag.name_id.in_(sa.select(held.name_id))
    request_id = sa.func.coalesce(records.c.request_id, "")
    held_ids = sa.union(
        sa.select(held.request_id).where(held.request_id.is_not(None)),
        sa.select(tag.request_id).where(*named, tag.request_id.is_not(None)),
    )
    return sa.or_(
        sa.exists().where(held.name_id.is_(None), held.request_id.is_(None)),
        request_id.in_(held_ids),
        sa.func.replace(request_id, SHADOW_SUFFIX, "").in_(held_ids),
        records.c.sequence.in_(sa.select(tag.sequence).where(*named)),
        records.c.sequence.in_(sa.select(held.sequence)),
    )


def refuse_if_held(connection: sa.Connection, tenant: str, name_id: str, sequences: Collection[int]) -> None:
    def covers(hold_id: str | None) -> bool:
        exists = sa.exists().where(records.c.tenant == tenant, covered(tenant, hold_id))
        checks = (sa.select(exists.where(records.c.sequence.in_(part))) for part in in_batches(sequences))
        return any(connection.scalar(check) for check in checks)

    placed = connection.execute(sa.select(holds).filter_by(tenant=tenant).order_by(holds.c.sequence)).all()
    any_covers = bool(placed) and covers(None)
    for hold in placed:
        direct = hold.name_id == name_id or not (hold.name_id or hold.request_id)
        if direct or (any_covers and covers(hold.id)):
            raise PreconditionError(f"the legal hold {hold.id} covers this, so nothing was erased")
