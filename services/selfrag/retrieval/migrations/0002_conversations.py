"""Conversations, their turns, and where each turn's words came from."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _place() -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in ("tenant", "collection")]


def upgrade() -> None:
    op.create_table(
        "conversations",
        *_place(),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("end_user", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("create_time", sa.DateTime, nullable=False),
        sa.Column("update_time", sa.DateTime, nullable=False),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
    op.create_index("conversations_by_end_user", "conversations", ["end_user", "create_time"])
    op.create_index("conversations_by_subject", "conversations", ["subject"])
    op.create_index("conversations_by_update_time", "conversations", ["update_time"])
    op.create_table(
        "turns",
        *_place(),
        sa.Column("request_id", sa.Text, primary_key=True),
        sa.Column(
            "conversation_id", sa.Text, sa.ForeignKey("conversations.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("told", sa.Boolean, nullable=False),
        sa.Column("time", sa.DateTime, nullable=False),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("conversation_id", "number", name="turns_by_number"),
    )
    op.create_table(
        "turn_origins",
        *_place(),
        sa.Column(
            "request_id", sa.Text, sa.ForeignKey("turns.request_id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("origin", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("request_id", "origin"),
    )
    op.create_index("turn_origins_by_origin", "turn_origins", ["origin"])
