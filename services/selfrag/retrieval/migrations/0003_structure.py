"""Each chunk's blocks and lead-ins. A chunk without them is read as plain text."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("chunks", sa.Column("structure", sa.JSON))
