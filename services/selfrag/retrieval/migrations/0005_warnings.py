"""What could not be read of each version's file. Older versions have no record of it."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("versions", sa.Column("warnings", sa.JSON))
