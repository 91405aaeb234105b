"""Reads and writes a collection's row, which names its index and is the lock for its writers."""

from dataclasses import asdict
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from selfrag.retrieval.entities import Collection, Namespace
from selfrag.retrieval.store.tables import claims, collections, within
from selfrag.runtime.database import insert_new
from selfrag.runtime.register import Positions


def find(connection: sa.Connection, namespace: Namespace) -> Collection | None:
    row = connection.execute(_select(namespace)).first()
    return Collection(namespace, *row) if row else None


def lock(connection: sa.Connection, namespace: Namespace) -> Collection:
    """Hold off the collection's other writers until the transaction ends."""
    return Collection(namespace, *connection.execute(_select(namespace).with_for_update()).one())


def insert(connection: sa.Connection, collection: Collection) -> None:
    """Does nothing if another call made the collection first."""
    insert_new(
        connection,
        collections,
        asdict(collection.namespace) | _values(collection) | {"id": collection.index_name},
    )


def advance(connection: sa.Connection, collection: Collection) -> None:
    """Store a locked collection under its next revision, which outdates every replica's cache."""
    values = _values(collection) | {"revision": collection.revision + 1}
    connection.execute(collections.update().where(within(collections, collection.namespace)).values(values))


def positions(connection: sa.Connection) -> Positions:
    rows = connection.execute(sa.select(*collections.c["tenant", "id", "revision"]))
    return {(row.tenant, row.id): row.revision for row in rows if row.id}


def has_any_index(connection: sa.Connection) -> bool:
    """An index is claimed before it is made, and stays in one of these tables until it has been dropped."""
    return any(connection.execute(sa.select(table).limit(1)).first() for table in (collections, claims))


def namespaces(connection: sa.Connection) -> list[Namespace]:
    return [Namespace(*row) for row in connection.execute(sa.select(*collections.c["tenant", "collection"]))]


_FIELDS = ("embedder", "index_name", "index_format", "revision", "chunks")


@lru_cache(1024)
def _select(namespace: Namespace) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(collections.c[name] for name in _FIELDS)).where(within(collections, namespace))


def _values(collection: Collection) -> dict[str, Any]:
    return {name: getattr(collection, name) for name in _FIELDS}
