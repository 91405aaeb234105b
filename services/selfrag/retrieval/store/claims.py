"""The durable record of what the index may hold although SQL does not point to it.

A writer claims a key before it writes points under it, and renews the claim before each write.
The switch consumes the claim, and fails if it has become void. A delete voids its document's
claims, which is how it wins. The sweeper takes only claims that are due, and voids them first, so
it never removes what another replica goes on to switch to, however far their clocks differ.

A claim whose key is its index's name stands for that whole index.
"""

from collections.abc import Collection as Many
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime, timedelta

import sqlalchemy as sa

from selfrag.retrieval.records import Place
from selfrag.retrieval.store.tables import chunks, claims, now, within

# Far longer than any one write to the index can take, so that none lands after its sweep.
LEASE = timedelta(minutes=10)
_SWEPT_AT_ONCE = 1_000


def stake(connection: sa.Connection, place: Place, index_name: str, keys: Mapping[str, str | None]) -> None:
    """Claim keys, each for the document id that it maps to."""
    _insert(connection, place, index_name, keys, void=False, due_time=now() + LEASE)


def discard(connection: sa.Connection, place: Place, index_name: str, keys: Many[str]) -> None:
    """Leave keys to the next sweep."""
    connection.execute(claims.delete().where(_named(index_name, keys)))
    _insert(connection, place, index_name, dict.fromkeys(keys), void=True, due_time=now())


def renew(connection: sa.Connection, index_name: str, keys: Many[str]) -> set[str]:
    """Extend the claims that still stand, and return their keys."""
    statement = claims.update().where(_named(index_name, keys), ~claims.c.void).values(due_time=now() + LEASE)
    return set(connection.scalars(statement.returning(claims.c.key)))


def consume(connection: sa.Connection, index_name: str, keys: Many[str]) -> set[str]:
    """Remove claims, and return the keys of those that still stood."""
    statement = claims.delete().where(_named(index_name, keys)).returning(claims.c.key, claims.c.void)
    return {key for key, void in connection.execute(statement) if not void}


def void(connection: sa.Connection, place: Place, document_ids: Many[str]) -> set[str]:
    """Stop the documents' writes in progress, and return the ids that had one."""
    standing = within(claims, place), claims.c.document_id.in_(document_ids), ~claims.c.void
    statement = claims.update().where(*standing).values(void=True)
    return set(connection.scalars(statement.returning(claims.c.document_id)))


def expire_all(connection: sa.Connection) -> None:
    """For a process that knows that no other writer is alive."""
    connection.execute(claims.update().values(void=True, due_time=now()))


def any_due(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(claims.c.due_time <= now()))))


def take_due(connection: sa.Connection) -> dict[str, list[str]]:
    """Void some of the claims that are due, and return their keys by index."""
    due = sa.select(claims.c.index_name, claims.c.key).where(claims.c.due_time <= now())
    taken: dict[str, list[str]] = {}
    for index_name, key in connection.execute(due.limit(_SWEPT_AT_ONCE).with_for_update(skip_locked=True)):
        taken.setdefault(index_name, []).append(key)
    for index_name, keys in taken.items():
        connection.execute(claims.update().where(_named(index_name, keys)).values(void=True))
    return taken


def settle(connection: sa.Connection, index_name: str, keys: Many[str]) -> None:
    """Forget claims that have been swept."""
    if index_name in keys:
        connection.execute(chunks.delete().where(chunks.c.index_name == index_name))
    connection.execute(claims.delete().where(_named(index_name, keys)))


def _named(index_name: str, keys: Many[str]) -> sa.ColumnElement[bool]:
    return sa.and_(claims.c.index_name == index_name, claims.c.key.in_(keys))


def _insert(
    connection: sa.Connection,
    place: Place,
    index_name: str,
    keys: Mapping[str, str | None],
    *,
    void: bool,
    due_time: datetime,
) -> None:
    if keys:
        shared = asdict(place) | {"index_name": index_name, "void": void, "due_time": due_time}
        rows = [shared | {"key": key, "document_id": document_id} for key, document_id in keys.items()]
        connection.execute(claims.insert(), rows)
