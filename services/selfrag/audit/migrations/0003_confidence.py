"""Each answer's confidence. Earlier answers have none."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("audit_requests", sa.Column("confidence", sa.Double(), nullable=True))
