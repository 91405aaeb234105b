"""Extends a tenant's chain."""

import json
import os
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from selfrag.audit.store import tags
from selfrag.audit.store.tables import chains, records, texts
from selfrag.audit.store.tables import tags as tags_table
from selfrag.errors import BrokenChainError
from selfrag.record import chain
from selfrag.record.chain import Json
from selfrag.record.events import Split, split
from selfrag.record.signatures import signature_fault
from selfrag.runtime.database import insert_new
from selfrag.runtime.key_file import Keys
from selfrag.v1.events_pb2 import Event

SALT_BYTES = 32
_PERMANENT = ("erasure", "hold", "loss", "retention")

_HEAD = sa.select(chains.c.head).where(chains.c.tenant == sa.bindparam("name"))
_LOCK = _HEAD.with_for_update()
_ADVANCE = chains.update().where(chains.c.tenant == sa.bindparam("name"))
_INSERTS = {table: table.insert() for table in (records, texts, tags_table)}


class Writer:
    """Holds the chain's lock until the transaction ends, so sequences have no gaps and commit in order."""

    def __init__(self, connection: sa.Connection, keys: Keys, tenant: str) -> None:
        self.connection = connection
        self.keys = keys
        self.tenant = tenant
        row = connection.execute(_LOCK, {"name": tenant}).first()
        if row is None:
            insert_new(connection, chains, {"tenant": tenant})
            row = connection.execute(_LOCK, {"name": tenant}).one()
        self.head = _verified_head(keys, tenant, row.head)
        """The signed checkpoint."""

    @property
    def sequence(self) -> int:
        return int(self.head["sequence"])

    def append(self, events: Sequence[Event], erased: Collection[str] = ()) -> range:
        """Write events, sign the new head, and return their sequences.

        An event of an `erased` request is written without its text.
        """
        sequences = range(self.sequence + 1, self.sequence + 1 + len(events))
        if not events:
            return sequences
        parts = [
            Split(split(event).body) if event.request_id in erased else _split(event) for event in events
        ]
        tagged = [
            set() if event.request_id in erased else _tags(event, part)
            for event, part in zip(events, parts, strict=True)
        ]
        ids = tags.ids(
            self.connection, self.keys, self.tenant, {tag.key for tag_set in tagged for tag in tag_set}
        )
        rows: dict[sa.Table, list[dict[str, Any]]] = {records: [], texts: [], tags_table: []}
        previous = self.head["hash"]
        for sequence, event, part, its_tags in zip(sequences, events, parts, tagged, strict=True):
            row_key = {"tenant": self.tenant, "sequence": sequence}
            for name in part.names:
                name.holder[name.key] = ids[tags.name_key(name.kind, name.value, event.scope.collection)]
            if part.text:
                salt, text = os.urandom(SALT_BYTES), chain.canonical(part.text)
                part.body["commitment"] = chain.commitment(salt, text)
                sealed = self.keys.seal(salt + text.encode(), f"{self.tenant}/{sequence}")
                rows[texts].append(row_key | {"key_id": self.keys.current, "sealed": sealed})
            body = chain.canonical(part.body)
            header = {"previous_hash": previous, "digest": chain.digest(body)}
            previous = chain.link(self.tenant, sequence, previous, header["digest"])
            time = None if event.WhichOneof("payload") in _PERMANENT else event.time.ToMicroseconds()
            about = row_key | {"request_id": event.request_id or None}
            rows[records].append(about | header | {"hash": previous, "body": body, "time": time})
            rows[tags_table] += [
                about | {"name_id": ids[tag.key], "role": tag.role, "version": tag.version}
                for tag in its_tags
            ]
        try:
            for table, values in rows.items():
                if values:
                    self.connection.execute(_INSERTS[table], values)
        except sa.exc.IntegrityError:
            raise BrokenChainError(
                f"the log has events after its signed head, event {self.sequence}"
            ) from None
        self.head = self.keys.sign(unsigned_checkpoint(self.tenant, sequences[-1], previous))
        self.connection.execute(_ADVANCE, {"name": self.tenant, "head": json.dumps(self.head)})
        return sequences


def read_head(connection: sa.Connection, keys: Keys, tenant: str) -> Json:
    """The head as it was signed. Before the first event it is sequence 0, and has no signature."""
    return _verified_head(keys, tenant, connection.scalar(_HEAD, {"name": tenant}))


def unsigned_checkpoint(tenant: str, sequence: int, head_hash: str) -> Json:
    time = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    return {"tenant": tenant, "sequence": sequence, "hash": head_hash, "time": time}


def _verified_head(keys: Keys, tenant: str, stored: str | None) -> Json:
    """Verify the stored head, or anyone who can write to the database could have a forged chain signed."""
    if stored is None:
        return {"tenant": tenant, "sequence": 0, "hash": chain.GENESIS}
    try:
        head: Json = json.loads(stored)
        fault = signature_fault(keys.public, head) or (
            "" if head["tenant"] == tenant else "is another tenant's"
        )
    except (AttributeError, ValueError):
        fault = "cannot be read"
    if fault:
        raise BrokenChainError(f"the head of the audit log {fault}; restore the database or the key file")
    return head


def _split(event: Event) -> Split:
    part = split(event)
    if event.result.HasField("verification"):
        # A caller's evidence is cited by position and has no version. A stored document may have that id.
        part.names = [name for name in part.names if name.kind != "document" or "version" in name.holder]
    return part


def _tags(event: Event, part: Split) -> set[tags.Tag]:
    of_request = set(tags.request_tags(event))
    named = {tags.name_key(name.kind, name.value, event.scope.collection) for name in part.names}
    return of_request | {tags.Tag(key, tags.MENTION) for key in named - {tag.key for tag in of_request}}
