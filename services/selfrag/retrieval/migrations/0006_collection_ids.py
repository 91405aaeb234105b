"""A permanent id for each collection, by which the register recognises the database."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("collections", sa.Column("id", sa.Text))
    op.execute("UPDATE collections SET id = index_name")
