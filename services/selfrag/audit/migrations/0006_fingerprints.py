"""The fingerprints by which an answer is recognised when its asker sends it back."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "audit_fingerprints",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "sequence", "digest"),
    )
    op.create_index("audit_fingerprints_by_digest", "audit_fingerprints", ["tenant", "digest", "sequence"])
