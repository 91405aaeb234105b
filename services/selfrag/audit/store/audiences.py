"""Decides which requests a reviewer may read, from the reviewer's groups.

An audience is the allowed groups of a document that a request found. The request's text may repeat that
document's words, so a reader must belong to every one of its audiences.
"""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from selfrag.audit.store import tags
from selfrag.audit.store.tables import audiences, requests
from selfrag.audit.store.tables import tags as tags_table
from selfrag.audit.store.writer import Writer
from selfrag.record.events import SHADOW_SUFFIX
from selfrag.runtime.database import insert_new
from selfrag.runtime.key_file import Keys
from selfrag.v1.events_pb2 import Event
from selfrag.v1.scope_pb2 import Scope


def save(writer: Writer, events: Sequence[Event]) -> None:
    tenant, blind = writer.tenant, writer.keys.blind
    found = {
        (event.request_id, *sorted(hit.allowed_groups))
        for event in events
        for hit in (*event.step.hits, *event.step.sources)
    }
    # An abstention's nearest passages may come from another conversation's memory, and be in no step's hits.
    found |= {
        (event.request_id, *sorted(passage.allowed_groups))
        for event in events
        for passage in event.result.answer.abstention.nearest
    }
    # History and evidence may hold, in any wording, whatever the caller could read. Each of the caller's
    # groups is then an audience, so that only someone who could read as much reads the request.
    found |= {
        (event.request_id, group)
        for event in events
        if event.request.answer.history or event.request.verify.evidence.texts
        for group in event.scope.groups
    }
    rows = [
        {
            "tenant": tenant,
            "request_id": request_id,
            "audience": blind(tenant, "audience", *groups),
            "member": blind(tenant, "group", group),
        }
        for request_id, *groups in found
        for group in groups
    ]
    if rows:
        insert_new(writer.connection, audiences, rows)
    for event in events:
        # A turn draws on the earlier answers, a shadow on its live request, and a correction on its original.
        if conversation_id := event.request.answer.conversation_id:
            inherit(writer, event.request_id, _turns(writer, conversation_id))
        if event.HasField("request") and event.request_id.endswith(SHADOW_SUFFIX):
            inherit(writer, event.request_id, [event.request_id.removesuffix(SHADOW_SUFFIX)])
        if event.result.answer.HasField("reviewed"):
            inherit(writer, event.request_id, [event.result.answer.reviewed.request_id])


def inherit(writer: Writer, request_id: str, sources: Sequence[str] | sa.Select[str]) -> None:
    """Give a request the audiences of the requests whose words it may repeat."""
    theirs = (
        sa.select(*audiences.c["tenant", "audience", "member"]).distinct().filter_by(tenant=writer.tenant)
    )
    found = writer.connection.execute(theirs.where(audiences.c.request_id.in_(sources)))
    if rows := [row._asdict() | {"request_id": request_id} for row in found]:
        insert_new(writer.connection, audiences, rows)


def _turns(writer: Writer, conversation_id: str) -> sa.Select[str]:
    key = tags.conversation_key(conversation_id)
    name_id = tags.known_ids(writer.connection, writer.keys, writer.tenant, [key]).get(key, "")
    return sa.select(tags_table.c.request_id).filter_by(tenant=writer.tenant, name_id=name_id)


def is_readable(keys: Keys, scope: Scope) -> sa.ColumnElement[bool]:
    """The condition on `requests` that the scope may read their text."""
    if not scope.reach:
        return sa.true()
    own_groups = [keys.blind(scope.tenant, "group", group) for group in scope.groups]
    excluding = (
        sa.select(audiences.c.audience)
        .where(audiences.c.tenant == requests.c.tenant, audiences.c.request_id == requests.c.id)
        .group_by(audiences.c.audience)
        .having(sa.func.count().filter(audiences.c.member.in_(own_groups)) == 0)
    )
    return ~excluding.exists()


def unreadable(connection: sa.Connection, keys: Keys, scope: Scope, request_ids: Collection[str]) -> set[str]:
    """Return the ids of the given requests whose text the scope may not read."""
    if not scope.reach:
        return set()
    named = requests.c.tenant == scope.tenant, requests.c.id.in_(request_ids)
    return set(connection.scalars(sa.select(requests.c.id).where(*named, ~is_readable(keys, scope))))
