"""The tables. Changing one takes a new revision in ../migrations."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from selfrag.retrieval.entities import Namespace


class Verbatim(sa.TypeDecorator[str]):
    """Users' text, as UTF-8 bytes, because PostgreSQL's text type cannot hold a NUL."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else value.encode()

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else value.decode()


def namespace_columns(*, primary_key: bool = False) -> list[sa.Column[str]]:
    return [
        sa.Column(name, sa.Text, nullable=False, primary_key=primary_key) for name in ("tenant", "collection")
    ]


def _version_key(*, primary_key: bool) -> sa.Column[str]:
    reference = sa.ForeignKey("versions.key", ondelete="CASCADE")
    return sa.Column("key", sa.Text, reference, nullable=False, primary_key=primary_key)


# Ids sort by code point on both databases, whatever the server's locale.
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

schema = sa.MetaData()

collections = sa.Table(
    "collections",
    schema,
    *namespace_columns(primary_key=True),
    sa.Column("embedder", sa.Text, nullable=False),
    sa.Column("index_name", sa.Text, nullable=False),
    sa.Column("index_format", sa.Integer, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("chunks", sa.BigInteger, nullable=False),
    # The name of its first index, which is random. Null if a replica from before revision 0006 made it.
    sa.Column("id", sa.Text),
)

# A row outlives its document's deletion, so that no version number is used twice.
documents = sa.Table(
    "documents",
    schema,
    *namespace_columns(primary_key=True),
    sa.Column("document_id", _ID, primary_key=True),
    sa.Column("last_version", sa.Integer, nullable=False),
    sa.Column("current_key", sa.Text, sa.ForeignKey("versions.key", ondelete="SET NULL")),
    sa.Index("documents_by_current_key", "current_key"),
)

# Deleting a row takes with it everything that the other tables hold about that version.
versions = sa.Table(
    "versions",
    schema,
    *namespace_columns(),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("document_id", _ID, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("title", Verbatim, nullable=False),
    sa.Column("url", Verbatim, nullable=False),
    sa.Column("source", Verbatim, nullable=False),
    sa.Column("metadata", sa.JSON, nullable=False),
    sa.Column("chunks", sa.Integer, nullable=False),
    sa.Column("create_time", sa.DateTime, nullable=False),
    sa.Column("folder", sa.Text, nullable=False, server_default=""),
    # YYYY-MM-DD, or empty for no bound.
    sa.Column("effective_from", sa.Text, nullable=False, server_default=""),
    sa.Column("effective_until", sa.Text, nullable=False, server_default=""),
    # What could not be read of the file. Null for a version that was stored before revision 0005.
    sa.Column("warnings", sa.JSON),
    sa.UniqueConstraint("tenant", "collection", "document_id", "version", name="versions_by_number"),
)

contents = sa.Table(
    "contents",
    schema,
    *namespace_columns(),
    _version_key(primary_key=True),
    sa.Column("text", Verbatim, nullable=False),
    # Rows of [start, end, section, page, kind, depth], from which a re-index cuts new chunks.
    sa.Column("blocks", sa.JSON, nullable=False),
    sa.Column("ocr_pages", sa.JSON),
)

# The documents that a version replaces. They need not exist.
supersessions = sa.Table(
    "supersessions",
    schema,
    *namespace_columns(),
    _version_key(primary_key=True),
    sa.Column("document_id", _ID, primary_key=True),
    sa.Index("supersessions_by_document", "tenant", "collection", "document_id"),
)

# The allowed groups. A version with no rows here is open to its whole tenant.
readers = sa.Table(
    "readers",
    schema,
    *namespace_columns(),
    _version_key(primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("name", Verbatim, nullable=False),
)

# Only current versions have chunks. Each holds its own text, so a search never loads a whole document.
chunks = sa.Table(
    "chunks",
    schema,
    *namespace_columns(),
    sa.Column("id", sa.Text, primary_key=True),
    _version_key(primary_key=False),
    sa.Column("index_name", sa.Text, nullable=False),
    sa.Column("start", sa.Integer, nullable=False),
    sa.Column("end", sa.Integer, nullable=False),
    sa.Column("page", sa.Integer),
    sa.Column("section", sa.JSON, nullable=False),
    sa.Column("text", Verbatim, nullable=False),
    # The passage's `blocks`, `lead_ins` and `ocr`. Null for a chunk that was stored before revision 0003.
    sa.Column("structure", sa.JSON),
    sa.Index("chunks_by_key", "key", "index_name"),
)

# Leases on points that SQL does not refer to. claims.py has the rules.
claims = sa.Table(
    "claims",
    schema,
    *namespace_columns(),
    sa.Column("index_name", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("document_id", _ID),
    sa.Column("void", sa.Boolean, nullable=False),
    sa.Column("due_time", sa.DateTime, nullable=False),
)


def within(table: sa.FromClause, namespace: Namespace) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.tenant == namespace.tenant, table.c.collection == namespace.collection)


def insert_rows(
    connection: sa.Connection, table: sa.Table, namespace: Namespace, rows: Iterable[dict[str, Any]]
) -> None:
    shared = asdict(namespace)
    if values := [shared | row for row in rows]:
        connection.execute(table.insert(), values)


def now() -> datetime:
    """Times are stored in UTC with no zone, which both databases return as they were given."""
    return datetime.now(UTC).replace(tzinfo=None)
