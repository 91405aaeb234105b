"""A collection's row: which index serves it, and the lock that its writers take turns on."""

from dataclasses import asdict
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from selfrag.retrieval.records import Collection, Place
from selfrag.retrieval.store.tables import collections, within


def find(connection: sa.Connection, place: Place) -> Collection | None:
    row = connection.execute(_select(place)).first()
    return Collection(place, *row) if row else None


def lock(connection: sa.Connection, place: Place) -> Collection:
    """Hold off the collection's other writers until the transaction ends."""
    return Collection(place, *connection.execute(_select(place).with_for_update()).one())


def insert(connection: sa.Connection, collection: Collection) -> bool:
    """False if another call made the collection first."""
    dialect: Any = postgresql if connection.dialect.name == "postgresql" else sqlite
    statement = dialect.insert(collections).values(**asdict(collection.place), **_values(collection))
    return connection.scalar(statement.on_conflict_do_nothing().returning(collections.c.tenant)) is not None


def advance(connection: sa.Connection, collection: Collection) -> None:
    """Store a locked collection under its next revision, which outdates every replica's cache."""
    values = _values(collection) | {"revision": collection.revision + 1}
    connection.execute(collections.update().where(within(collections, collection.place)).values(values))


_FIELDS = ("embedder", "index_name", "index_format", "revision", "chunks")


def _select(place: Place) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(collections.c[name] for name in _FIELDS)).where(within(collections, place))


def _values(collection: Collection) -> dict[str, Any]:
    return {name: getattr(collection, name) for name in _FIELDS}
