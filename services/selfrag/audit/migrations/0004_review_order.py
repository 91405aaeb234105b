"""Which events hold a request's latest review and complaint. Earlier requests have 0 for both."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("review_sequence", "complaint_sequence"):
        op.add_column("audit_requests", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
