"""Claims are leases on points that the index may hold although SQL does not refer to them.

A writer claims a key before it writes points under it, and renews the claim before each write.
Committing the version consumes the claim, and fails if the claim is void. Deleting a document voids
its claims, so a delete wins over a write in progress. The sweeper takes only expired claims, and voids
them first. It therefore never removes points that another replica commits, even if their clocks differ.

A claim whose key is its index's name covers that whole index.
"""

from collections.abc import Collection as Many
from collections.abc import Mapping
from datetime import timedelta

import sqlalchemy as sa

from selfrag.retrieval.entities import Namespace
from selfrag.retrieval.store.tables import chunks, claims, insert_rows, now, within

# Far longer than any one write to the index can take, so that no write arrives after its sweep.
LEASE = timedelta(minutes=10)
_SWEPT_AT_ONCE = 1_000


def create(
    connection: sa.Connection, namespace: Namespace, index_name: str, keys: Mapping[str, str | None]
) -> None:
    """Claim keys, each for the document id that it maps to."""
    lease = {"index_name": index_name, "void": False, "due_time": now() + LEASE}
    rows = (lease | {"key": key, "document_id": document_id} for key, document_id in keys.items())
    insert_rows(connection, claims, namespace, rows)


def discard(connection: sa.Connection, namespace: Namespace, index_name: str, keys: Many[str]) -> None:
    """Mark the keys' points for removal by the next sweep."""
    connection.execute(claims.delete().where(_named(index_name, keys)))
    expired = {"index_name": index_name, "void": True, "due_time": now()}
    insert_rows(connection, claims, namespace, (expired | {"key": key} for key in set(keys)))


def renew(connection: sa.Connection, index_name: str, keys: Many[str]) -> set[str]:
    """Extend the claims that are not void, and return their keys."""
    statement = claims.update().where(_named(index_name, keys), ~claims.c.void).values(due_time=now() + LEASE)
    return set(connection.scalars(statement.returning(claims.c.key)))


def consume(connection: sa.Connection, index_name: str, keys: Many[str]) -> set[str]:
    """Remove claims, and return the keys of those that were not void."""
    statement = claims.delete().where(_named(index_name, keys)).returning(claims.c.key, claims.c.void)
    return {key for key, void in connection.execute(statement) if not void}


def void(connection: sa.Connection, namespace: Namespace, document_ids: Many[str]) -> set[str]:
    """Stop the documents' writes in progress, and return the ids that had one."""
    conditions = within(claims, namespace), claims.c.document_id.in_(document_ids), ~claims.c.void
    statement = claims.update().where(*conditions).values(void=True)
    return set(connection.scalars(statement.returning(claims.c.document_id)))


def expire_all(connection: sa.Connection) -> None:
    """Expire every claim. This is safe only if no other writer is running."""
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


def remove_swept(connection: sa.Connection, index_name: str, keys: Many[str]) -> None:
    """Forget claims that have been swept."""
    if index_name in keys:
        connection.execute(chunks.delete().where(chunks.c.index_name == index_name))
    connection.execute(claims.delete().where(_named(index_name, keys)))


def _named(index_name: str, keys: Many[str]) -> sa.ColumnElement[bool]:
    return sa.and_(claims.c.index_name == index_name, claims.c.key.in_(keys))
