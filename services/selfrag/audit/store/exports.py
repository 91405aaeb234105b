"""Records which requests an export holds, and finds the exports that held a request."""

import sqlalchemy as sa

from selfrag.audit.store import audiences, reading, search, tags
from selfrag.audit.store.tables import requests
from selfrag.audit.store.tables import tags as tags_table
from selfrag.audit.store.writer import Writer
from selfrag.record.events import annotation
from selfrag.runtime.database import in_batches
from selfrag.runtime.key_file import Keys
from selfrag.v1.audit_pb2 import ExportRequest, LoggedEvent
from selfrag.v1.events_pb2 import Read


def record(writer: Writer, request: ExportRequest, matching: search.Condition) -> None:
    """A large export is several events. One of the whole log names no request."""
    connection, scope = writer.connection, request.scope
    held = audiences.is_readable(writer.keys, scope) & (requests.c.sequence >= request.from_sequence)
    is_whole = not request.filter.ListFields() and not search.count(connection, matching & ~held)
    ids = [] if is_whole else list(connection.scalars(sa.select(requests.c.id).where(matching, held)))
    where = search.without_unknown_names(connection, writer.keys, scope, request.filter)
    reads = (Read(method="Export", filter=where, request_ids=part) for part in list(in_batches(ids)) or [[]])
    writer.append([annotation(scope, read=read) for read in reads])


def holding(
    connection: sa.Connection, keys: Keys, tenant: str, request_id: str, since: int, *, text: bool
) -> list[LoggedEvent]:
    """The events leave out their filter and other requests, which this request's reader has not asked for."""
    name_ids = tags.known_ids(connection, keys, tenant, [tags.export_key(request_id), tags.export_key("")])
    tagged = sa.select(tags_table.c.sequence).where(
        tags_table.c.tenant == tenant,
        tags_table.c.name_id.in_(name_ids.values()),
        tags_table.c.sequence > since,
    )
    records = reading.at(connection, tenant, list(connection.scalars(tagged))).values()
    events = [found.event(keys, text=text) for found in records]
    for logged in events:
        logged.event.read.CopyFrom(Read(method="Export", request_ids=[request_id]))
    return events
