"""Reads records, as export lines or as events."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from selfrag.audit.store.tables import records, texts
from selfrag.audit.store.writer import SALT_BYTES
from selfrag.errors import BrokenChainError
from selfrag.record import chain
from selfrag.record.events import join
from selfrag.runtime.database import in_batches
from selfrag.runtime.key_file import Keys
from selfrag.v1.audit_pb2 import LoggedEvent

_WITH_TEXT = sa.select(records, texts.c.key_id, texts.c.sealed).select_from(
    records.outerjoin(texts, (texts.c.tenant == records.c.tenant) & (texts.c.sequence == records.c.sequence))
)


@dataclass(frozen=True)
class Record:
    tenant: str
    sequence: int
    previous_hash: str
    digest: str
    hash: str
    body: str | None
    request_id: str | None
    time: int | None
    key_id: str | None
    sealed: bytes | None

    def line(self, keys: Keys, *, body: bool = True, text: bool = True) -> str:
        """Return the line of an export. Stored bytes are left for a verifier to check."""
        header = {
            "format": chain.FORMAT,
            "tenant": self.tenant,
            "sequence": self.sequence,
            "previous_hash": self.previous_hash,
            "digest": self.digest,
            "hash": self.hash,
        }
        line = json.dumps(header, separators=(",", ":"))[:-1]
        if body and self.body is not None:
            line += f',"body":{self.body}'
            if text and self.sealed is not None:
                salt, text_json = self._decrypted(keys) or (b"", "{}")
                line += f',"salt":"{salt.hex()}","text":{text_json}'
        # Some readers end a line at these, which can only be inside a string.
        for character in "\x85\u2028\u2029":
            line = line.replace(character, f"\\u{ord(character):04x}")
        return line + "}"

    def event(self, keys: Keys, *, text: bool = True) -> LoggedEvent:
        decrypted = self._decrypted(keys) if text else None
        intact = self.body is not None and chain.digest(self.body) == self.digest
        if not intact or (text and self.sealed is not None and decrypted is None):
            raise BrokenChainError(f"event {self.sequence} was edited; run `selfrag audit verify`")
        event = join(json.loads(self.body or ""), json.loads(decrypted[1]) if decrypted else None)
        return LoggedEvent(
            sequence=self.sequence, event=event, erased=bool(event.commitment) and self.sealed is None
        )

    def _decrypted(self, keys: Keys) -> tuple[bytes, str] | None:
        if self.key_id is None or self.sealed is None:
            return None
        plain = keys.open(self.key_id, self.sealed, f"{self.tenant}/{self.sequence}")
        return (plain[:SALT_BYTES], plain[SALT_BYTES:].decode()) if plain else None


def after(connection: sa.Connection, tenant: str, sequence: int, limit: int) -> list[Record]:
    return _select(connection, tenant, records.c.sequence > sequence, limit)


def at(connection: sa.Connection, tenant: str, sequences: Collection[int]) -> dict[int, Record]:
    found = (_select(connection, tenant, records.c.sequence.in_(part)) for part in in_batches(sequences))
    return {record.sequence: record for part in found for record in part}


def intact_events(
    connection: sa.Connection, keys: Keys, tenant: str, sequences: Collection[int], *, text: bool = True
) -> dict[int, LoggedEvent]:
    """Leave out an event that was edited, so that it does not stop the others. Verification reports it."""
    events = {}
    for sequence, record in at(connection, tenant, sequences).items():
        with suppress(BrokenChainError):
            events[sequence] = record.event(keys, text=text)
    return events


def of_requests(connection: sa.Connection, tenant: str, request_ids: Sequence[str]) -> list[Record]:
    # Sorted here, since an ORDER BY tempts SQLite to walk the whole chain instead of the index.
    found = connection.execute(
        _WITH_TEXT.where(records.c.tenant == tenant, records.c.request_id.in_(request_ids))
    )
    return sorted((Record(*row) for row in found), key=lambda record: record.sequence)


def _select(
    connection: sa.Connection, tenant: str, condition: sa.ColumnElement[bool], limit: int | None = None
) -> list[Record]:
    statement = (
        _WITH_TEXT.where(records.c.tenant == tenant, condition).order_by(records.c.sequence).limit(limit)
    )
    return [Record(*row) for row in connection.execute(statement)]
