"""What the review queue needs to know of a request. Earlier requests keep the defaults."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("review_sequence", "complaint_sequence"):
        op.add_column("audit_requests", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column(
        "audit_requests", sa.Column("prewritten", sa.Boolean(), nullable=False, server_default=sa.false())
    )
