"""The register of stores."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "stores",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("positions", sa.JSON()),
        sa.Column("fault", sa.Text(), nullable=False),
    )
