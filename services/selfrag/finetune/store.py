"""The examples that curation has stored, by tenant and request."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from selfrag.finetune.examples import STORED, TrainingExample
from selfrag.finetune.tables import cursors, dead_letters, erased, examples, repairs
from selfrag.runtime.database import Database, in_batches, insert_new, open_database
from selfrag.runtime.settings import Settings

MIGRATIONS = Path(__file__).parent / "migrations"


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database

    def is_handled(self, tenant: str, request_id: str, sequence: int) -> bool:
        """Whether that event of the request has been taken into account, or the request erased."""
        with self.database.reading() as connection:
            return _is_handled(connection, tenant, request_id, sequence)

    def save(
        self,
        tenant: str,
        request_id: str,
        sequence: int,
        example: TrainingExample | None,
        repair_ids: Collection[str],
    ) -> bool:
        """Replace a request's example. Return False, with no change, if it is erased or has a newer one."""
        key = {"tenant": tenant, "request_id": request_id}
        with self._locked(tenant) as connection:
            cited = sa.exists().where(erased.c.tenant == tenant, erased.c.request_id.in_(repair_ids))
            if _is_handled(connection, tenant, request_id, sequence) or connection.scalar(sa.select(cited)):
                return False
            _delete(connection, tenant, [request_id])
            stored = STORED.dump_json(example) if example else None
            connection.execute(examples.insert(), key | {"sequence": sequence, "lesson": stored})
            for repair_id in repair_ids:
                connection.execute(repairs.insert(), key | {"repair_id": repair_id})
            return True

    def withdraw(self, tenant: str, request_id: str, sequence: int) -> None:
        """Clear a request's example, unless it already reflects the event with this sequence number."""
        self._clear(tenant, (examples.c.request_id == request_id) & (examples.c.sequence < sequence))

    def expire(self, tenant: str, through_sequence: int) -> int:
        """Clear the examples up to the last event that retention removed, and return their number."""
        expired = self._clear(tenant, examples.c.sequence <= through_sequence)
        self.database.purge_now()
        return expired

    def erase(self, tenant: str, request_ids: Collection[str]) -> int:
        """Permanently remove the examples that depend on these requests, and return their number."""
        removed = 0
        with self._locked(tenant) as connection:
            for part in in_batches(request_ids):
                repaired = sa.select(repairs.c.request_id).where(
                    repairs.c.tenant == tenant, repairs.c.repair_id.in_(part)
                )
                gone = {*part, *connection.scalars(repaired)}
                removed += _delete(connection, tenant, gone)
                rows = [{"tenant": tenant, "request_id": request_id} for request_id in gone]
                insert_new(connection, erased, rows)
        self.database.purge_now()
        return removed

    def examples(self, tenant: str) -> Iterator[tuple[str, TrainingExample]]:
        mine = sa.select(examples).where(examples.c.tenant == tenant, examples.c.lesson.is_not(None))
        with self.database.reading() as connection:
            for row in connection.execute(
                mine.order_by(examples.c.sequence), execution_options={"yield_per": 200}
            ):
                yield row.request_id, STORED.validate_json(row.lesson)

    def latest_request(self, tenant: str) -> str | None:
        """The last request that curation looked at, whether or not it gave an example."""
        handled = sa.select(examples.c.request_id).filter_by(tenant=tenant)
        with self.database.reading() as connection:
            latest: str | None = connection.scalar(handled.order_by(examples.c.sequence.desc()).limit(1))
            return latest

    def cursor(self, tenant: str) -> int:
        with self.database.reading() as connection:
            return connection.scalar(sa.select(cursors.c.sequence).filter_by(tenant=tenant)) or 0

    def advance(self, tenant: str, sequence: int) -> None:
        with self._locked(tenant) as connection:
            behind = cursors.update().where(cursors.c.tenant == tenant, cursors.c.sequence < sequence)
            connection.execute(behind, {"sequence": sequence})

    def rewind(self, tenant: str, sequence: int) -> None:
        """Forget the events after this one, which the log has lost. No erasure could find their examples."""
        with self._locked(tenant) as connection:
            for table in (examples, dead_letters):
                connection.execute(
                    table.delete().where(table.c.tenant == tenant, table.c.sequence > sequence)
                )
            ahead = cursors.update().where(cursors.c.tenant == tenant, cursors.c.sequence > sequence)
            connection.execute(ahead, {"sequence": sequence})
        self.database.purge_now()

    def add_dead_letter(self, tenant: str, sequence: int, cause: str) -> None:
        with self.database.writing() as connection:
            insert_new(connection, dead_letters, {"tenant": tenant, "sequence": sequence, "cause": cause})

    def _clear(self, tenant: str, condition: sa.ColumnElement[bool]) -> int:
        """Clear the examples and keep their rows, which are needed to recognise a redelivered event."""
        stored = (examples.c.tenant == tenant) & examples.c.lesson.is_not(None)
        with self._locked(tenant) as connection:
            return connection.execute(examples.update().where(stored, condition), {"lesson": None}).rowcount

    @contextmanager
    def _locked(self, tenant: str) -> Iterator[sa.Connection]:
        """An erasure and a save can come from two consumers at once, so a tenant's writes take turns."""
        with self.database.writing() as connection:
            insert_new(connection, cursors, {"tenant": tenant, "sequence": 0})
            connection.execute(sa.select(cursors).filter_by(tenant=tenant).with_for_update())
            yield connection


@contextmanager
def open_store(settings: Settings, *, create: bool = True) -> Iterator[Store]:
    engine = open_database(settings, "finetune", MIGRATIONS, create=create)
    try:
        yield Store(Database(engine, "finetune"))
    finally:
        engine.dispose()


def _is_handled(connection: sa.Connection, tenant: str, request_id: str, sequence: int) -> bool:
    key = {"tenant": tenant, "request_id": request_id}
    seen = connection.scalar(sa.select(examples.c.sequence).filter_by(**key)) or 0
    return seen >= sequence or connection.execute(sa.select(erased).filter_by(**key)).first() is not None


def _delete(connection: sa.Connection, tenant: str, request_ids: Collection[str]) -> int:
    connection.execute(
        repairs.delete().where(repairs.c.tenant == tenant, repairs.c.request_id.in_(request_ids))
    )
    named = examples.delete().where(examples.c.tenant == tenant, examples.c.request_id.in_(request_ids))
    return sum(connection.scalars(named.returning(examples.c.lesson.is_not(None))))
