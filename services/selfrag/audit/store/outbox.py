"""The log as the relay's outbox. Unlike the rest of the store, it opens its own transactions."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from selfrag.audit.store import reading
from selfrag.audit.store.tables import chains, published
from selfrag.audit.store.writer import read_head
from selfrag.record.chain import Json
from selfrag.runtime.database import insert_new
from selfrag.runtime.key_file import Keys

PAGE_SIZE = 500
_LOCK_SPACE = 0x5E1F4A7


@dataclass(frozen=True)
class Page:
    head: Json
    acknowledged: int
    records: list[reading.Record]


class Outbox:
    def __init__(self, engine: sa.Engine, claim_seconds: float) -> None:
        self._engine = engine
        self._claim_milliseconds = str(int(claim_seconds * 1000))

    def positions(self) -> list[tuple[str, int | None, int]]:
        """Each tenant's last event (None if its head cannot be read), and its last acknowledged one."""
        both = chains.outerjoin(published, published.c.tenant == chains.c.tenant)
        query = sa.select(chains.c.tenant, chains.c.head, published.c.sequence).select_from(both)
        with self._engine.connect() as connection:
            rows = connection.execute(query).all()
        return [(tenant, _sequence(head), sent or 0) for tenant, head, sent in rows if head]

    @contextmanager
    def claim(self, tenant: str) -> Iterator[bool]:
        """Yield whether this replica may publish for the tenant. This only serves to avoid duplicates."""
        if self._engine.dialect.name != "postgresql":
            yield True
            return
        # A transaction's lock ends with its process, works through PgBouncer, and can be timed out.
        with self._engine.begin() as connection:
            limit = sa.func.set_config("idle_in_transaction_session_timeout", self._claim_milliseconds, True)
            lock = sa.func.pg_try_advisory_xact_lock(_LOCK_SPACE, zlib.crc32(tenant.encode()) >> 1)
            yield bool(connection.scalar(sa.select(lock, limit)))

    def next_page(self, keys: Keys, tenant: str) -> Page:
        with self._engine.connect() as connection:
            head = read_head(connection, keys, tenant)
            acknowledged = connection.scalar(sa.select(published.c.sequence).filter_by(tenant=tenant)) or 0
            records = reading.after(connection, tenant, acknowledged, PAGE_SIZE)
        return Page(head, acknowledged, [record for record in records if record.sequence <= head["sequence"]])

    def acknowledge(self, tenant: str, sequence: int) -> None:
        """Move the cursor, but never back."""
        forward = published.update().where(published.c.tenant == tenant, published.c.sequence < sequence)
        with self._engine.execution_options(writes=True).begin() as connection:
            insert_new(connection, published, {"tenant": tenant, "sequence": sequence})
            connection.execute(forward.values(sequence=sequence))

    def close(self) -> None:
        self._engine.dispose()


def _sequence(head: str) -> int | None:
    try:
        return int(json.loads(head)["sequence"])
    except (KeyError, TypeError, ValueError):
        return None
