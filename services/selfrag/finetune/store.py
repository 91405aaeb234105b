"""The lessons that curation has stored, by tenant and request."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from selfrag.finetune.lessons import STORED, Lesson
from selfrag.finetune.tables import cursors, dead_letters, erased, lessons, repairs
from selfrag.runtime.database import Database, in_parts, insert_new, open_database
from selfrag.runtime.settings import Settings

MIGRATIONS = Path(__file__).parent / "migrations"


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database

    def is_settled(self, tenant: str, request_id: str, sequence: int) -> bool:
        """Whether that event of the request has been taken into account, or the request erased."""
        with self.database.reading() as connection:
            return _is_settled(connection, tenant, request_id, sequence)

    def save(
        self, tenant: str, request_id: str, sequence: int, lesson: Lesson | None, repair_ids: Collection[str]
    ) -> bool:
        """Replace a request's lesson. Return False, and change nothing, if a newer one or an erasure won."""
        key = {"tenant": tenant, "request_id": request_id}
        with self._locked(tenant) as connection:
            cited = sa.exists().where(erased.c.tenant == tenant, erased.c.request_id.in_(repair_ids))
            if _is_settled(connection, tenant, request_id, sequence) or connection.scalar(sa.select(cited)):
                return False
            _delete(connection, tenant, [request_id])
            stored = STORED.dump_json(lesson) if lesson else None
            connection.execute(lessons.insert(), key | {"sequence": sequence, "lesson": stored})
            for repair_id in repair_ids:
                connection.execute(repairs.insert(), key | {"repair_id": repair_id})
            return True

    def withdraw(self, tenant: str, request_id: str, sequence: int) -> None:
        """Stop teaching a request's lesson, unless it already reflects that event."""
        self._empty(tenant, (lessons.c.request_id == request_id) & (lessons.c.sequence < sequence))

    def expire(self, tenant: str, through_sequence: int) -> int:
        """Drop the lessons that are as old as what retention removed, and return how many those were."""
        expired = self._empty(tenant, lessons.c.sequence <= through_sequence)
        self.database.purge_now()
        return expired

    def erase(self, tenant: str, request_ids: Collection[str]) -> int:
        """Remove the lessons that rest on these requests, for good, and return how many those were."""
        removed = 0
        with self._locked(tenant) as connection:
            for part in in_parts(request_ids):
                repaired = sa.select(repairs.c.request_id).where(
                    repairs.c.tenant == tenant, repairs.c.repair_id.in_(part)
                )
                gone = {*part, *connection.scalars(repaired)}
                removed += _delete(connection, tenant, gone)
                insert_new(
                    connection, erased, [{"tenant": tenant, "request_id": erased_id} for erased_id in gone]
                )
        self.database.purge_now()
        return removed

    def lessons(self, tenant: str) -> Iterator[tuple[str, Lesson]]:
        mine = sa.select(lessons).where(lessons.c.tenant == tenant, lessons.c.lesson.is_not(None))
        with self.database.reading() as connection:
            for row in connection.execute(
                mine.order_by(lessons.c.sequence), execution_options={"yield_per": 200}
            ):
                yield row.request_id, STORED.validate_json(row.lesson)

    def cursor(self, tenant: str) -> int:
        with self.database.reading() as connection:
            return connection.scalar(sa.select(cursors.c.sequence).filter_by(tenant=tenant)) or 0

    def advance(self, tenant: str, sequence: int) -> None:
        with self._locked(tenant) as connection:
            behind = cursors.update().where(cursors.c.tenant == tenant, cursors.c.sequence < sequence)
            connection.execute(behind, {"sequence": sequence})

    def set_aside(self, tenant: str, sequence: int, cause: str) -> None:
        with self.database.writing() as connection:
            insert_new(connection, dead_letters, {"tenant": tenant, "sequence": sequence, "cause": cause})

    def _empty(self, tenant: str, condition: sa.ColumnElement[bool]) -> int:
        """The rows stay, since they are how a redelivery is known."""
        named = lessons.update().where(lessons.c.tenant == tenant, lessons.c.lesson.is_not(None), condition)
        with self._locked(tenant) as connection:
            return connection.execute(named, {"lesson": None}).rowcount

    @contextmanager
    def _locked(self, tenant: str) -> Iterator[sa.Connection]:
        """An erasure and a save can come from two consumers at once, so a tenant's writes take turns."""
        with self.database.writing() as connection:
            insert_new(connection, cursors, {"tenant": tenant, "sequence": 0})
            connection.execute(sa.select(cursors).filter_by(tenant=tenant).with_for_update())
            yield connection


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    engine = open_database(settings, "finetune", MIGRATIONS)
    try:
        yield Store(Database(engine, "finetune"))
    finally:
        engine.dispose()


def _is_settled(connection: sa.Connection, tenant: str, request_id: str, sequence: int) -> bool:
    key = {"tenant": tenant, "request_id": request_id}
    seen = connection.scalar(sa.select(lessons.c.sequence).filter_by(**key)) or 0
    return seen >= sequence or connection.execute(sa.select(erased).filter_by(**key)).first() is not None


def _delete(connection: sa.Connection, tenant: str, request_ids: Collection[str]) -> int:
    connection.execute(
        repairs.delete().where(repairs.c.tenant == tenant, repairs.c.request_id.in_(request_ids))
    )
    named = lessons.delete().where(lessons.c.tenant == tenant, lessons.c.request_id.in_(request_ids))
    return sum(connection.scalars(named.returning(lessons.c.lesson.is_not(None))))
