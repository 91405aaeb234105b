"""Collections, documents and their versions, chunks, and claims on the index."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _place() -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in ("tenant", "collection")]


def _version_key() -> sa.Column[str]:
    return sa.Column("key", sa.Text, sa.ForeignKey("versions.key", ondelete="CASCADE"), nullable=False)


def upgrade() -> None:
    op.create_table(
        "collections",
        *_place(),
        sa.Column("embedder", sa.Text, nullable=False),
        sa.Column("index_name", sa.Text, nullable=False),
        sa.Column("index_format", sa.Integer, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("chunks", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "collection"),
    )
    op.create_table(
        "versions",
        *_place(),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("document_id", _ID, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("title", sa.LargeBinary, nullable=False),
        sa.Column("url", sa.LargeBinary, nullable=False),
        sa.Column("source", sa.LargeBinary, nullable=False),
        sa.Column("metadata", sa.JSON, nullable=False),
        sa.Column("chunks", sa.Integer, nullable=False),
        sa.Column("create_time", sa.DateTime, nullable=False),
        sa.UniqueConstraint("tenant", "collection", "document_id", "version", name="versions_by_number"),
    )
    op.create_table(
        "documents",
        *_place(),
        sa.Column("document_id", _ID, nullable=False),
        sa.Column("last_version", sa.Integer, nullable=False),
        sa.Column("current_key", sa.Text, sa.ForeignKey("versions.key", ondelete="SET NULL")),
        sa.PrimaryKeyConstraint("tenant", "collection", "document_id"),
    )
    op.create_index("documents_by_current_key", "documents", ["current_key"])
    op.create_table(
        "contents",
        *_place(),
        _version_key(),
        sa.Column("text", sa.LargeBinary, nullable=False),
        sa.Column("blocks", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "readers",
        *_place(),
        _version_key(),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("name", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("key", "position"),
    )
    op.create_table(
        "chunks",
        *_place(),
        sa.Column("id", sa.Text, primary_key=True),
        _version_key(),
        sa.Column("index_name", sa.Text, nullable=False),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("end", sa.Integer, nullable=False),
        sa.Column("page", sa.Integer),
        sa.Column("section", sa.JSON, nullable=False),
        sa.Column("text", sa.LargeBinary, nullable=False),
    )
    op.create_index("chunks_by_key", "chunks", ["key", "index_name"])
    op.create_table(
        "claims",
        *_place(),
        sa.Column("index_name", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("document_id", _ID),
        sa.Column("void", sa.Boolean, nullable=False),
        sa.Column("due_time", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("index_name", "key"),
    )
