"""Tags link an event to the names in it. A tag's role decides how much erasing that name removes."""

import secrets
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from selfrag.audit.store.tables import names
from selfrag.runtime.database import in_batches
from selfrag.runtime.key_file import Keys
from selfrag.v1.events_pb2 import Event
from selfrag.v1.trace_pb2 import ACTION_KIND_GENERATE, ACTION_KIND_RESOLVE, CANDIDATE_KIND_PLAIN

# Only this event names it, as when a search lists a document. Erasing the name erases this event's text
# and keeps the answer's. For the other roles, it erases the whole request's text.
MENTION = "mention"
# The request's end user, subject, label or conversation.
PARTY = "party"
# A document whose words the request may hold, because the generator read it or the caller was shown it.
USED = "used"
CITED = "cited"

Key = tuple[str, ...]


@dataclass(frozen=True)
class Tag:
    key: Key
    role: str
    version: int = 0


def name_key(kind: str, value: str, collection: str) -> Key:
    return (kind, collection, value) if kind == "document" else (kind, value)


def label_key(name: str, value: str) -> Key:
    return "label", name, value


def conversation_key(conversation_id: str) -> Key:
    return "conversation", conversation_id


def export_key(request_id: str) -> Key:
    """The tag of an export that held this request. The empty id stands for all requests before the export."""
    return "export", request_id


def request_tags(event: Event) -> Iterator[Tag]:
    """Yield the tags that depend on what the event means, and not only on the names in it."""
    scope, result = event.scope, event.result

    def document(document_id: str, role: str, version: int = 0) -> Tag:
        return Tag(name_key("document", document_id, scope.collection), role, version)

    if event.HasField("request"):
        people = {"end_user": scope.end_user, "subject": scope.subject}
        yield from (Tag((kind, value), PARTY) for kind, value in people.items() if value)
        yield from (Tag(label_key(*label), PARTY) for label in scope.labels.items())
        if conversation_id := event.request.answer.conversation_id:
            yield Tag(conversation_key(conversation_id), PARTY)
    elif event.step.action.kind in (ACTION_KIND_GENERATE, ACTION_KIND_RESOLVE):
        yield from (document(hit.document_id, USED) for hit in event.step.hits)
        if event.step.action.candidate_kind == CANDIDATE_KIND_PLAIN:  # It relies on them, and cites none.
            yield from (document(hit.document_id, CITED, hit.version) for hit in event.step.hits)
    elif event.step.sources:
        yield from (document(hit.document_id, USED) for hit in event.step.sources)
    elif event.read.method == "Export" and (event.read.request_ids or not event.read.filter.ListFields()):
        yield from (Tag(export_key(request_id), MENTION) for request_id in event.read.request_ids or [""])
    elif event.read.document_id:
        yield document(event.read.document_id, USED)
    elif event.HasField("result"):
        yield from (document(passage.document_id, USED) for passage in result.answer.abstention.nearest)
        for segment in (*result.answer.segments, *result.answer.rationale, *result.verification.segments):
            # Evidence that a caller sent has no version, and is no stored document.
            yield from (document(c.document_id, CITED, c.version) for c in segment.citations if c.version)


def known_ids(connection: sa.Connection, keys: Keys, tenant: str, wanted: Collection[Key]) -> dict[Key, str]:
    blinds = {keys.blind(tenant, *key): key for key in wanted}
    found = (
        row
        for part in in_batches(blinds)
        for row in connection.execute(_LOOK_UP, {"tenant": tenant, "blinds": part})
    )
    return {blinds[blind]: name_id for blind, name_id in found}


def ids(connection: sa.Connection, keys: Keys, tenant: str, wanted: Collection[Key]) -> dict[Key, str]:
    """Return each name's random id, making those that are new. The tenant's chain must be locked."""
    known = known_ids(connection, keys, tenant, wanted)
    new = {key: secrets.token_hex(12) for key in wanted if key not in known}
    if new:
        rows = [
            {"tenant": tenant, "blind": keys.blind(tenant, *key), "id": name_id}
            for key, name_id in new.items()
        ]
        connection.execute(names.insert(), rows)
    return known | new


_LOOK_UP = sa.select(names.c.blind, names.c.id).where(
    names.c.tenant == sa.bindparam("tenant"), names.c.blind.in_(sa.bindparam("blinds", expanding=True))
)
