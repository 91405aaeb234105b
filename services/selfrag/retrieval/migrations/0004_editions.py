"""Each version's folder, dates and OCR pages, and the documents that it supersedes. Older ones have none."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("folder", "effective_from", "effective_until"):
        op.add_column("versions", sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.add_column("contents", sa.Column("ocr_pages", sa.JSON))
    op.create_table(
        "supersessions",
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("collection", sa.Text, nullable=False),
        sa.Column("key", sa.Text, sa.ForeignKey("versions.key", ondelete="CASCADE"), primary_key=True),
        sa.Column(
            "document_id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), primary_key=True
        ),
        sa.Index("supersessions_by_document", "tenant", "collection", "document_id"),
    )
