"""The tables. Changing one takes a new revision in ../migrations.

Text, vectors and names are stored only in the encrypted `sealed` columns. A name that is used to look up
rows is blinded, which means that it is stored as a keyed hash.
"""

import sqlalchemy as sa

from selfrag.retrieval.store.tables import namespace_columns, schema

conversations = sa.Table(
    "conversations",
    schema,
    *namespace_columns(),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("end_user", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("create_time", sa.DateTime, nullable=False),
    sa.Column("update_time", sa.DateTime, nullable=False),
    sa.Column("key_id", sa.Text, nullable=False),
    # A selfrag.v1.Conversation, with the fields that never change.
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.Index("conversations_by_end_user", "end_user", "create_time"),
    sa.Index("conversations_by_subject", "subject"),
    sa.Index("conversations_by_update_time", "update_time"),
)

turns = sa.Table(
    "turns",
    schema,
    *namespace_columns(),
    sa.Column("request_id", sa.Text, primary_key=True),
    sa.Column(
        "conversation_id", sa.Text, sa.ForeignKey("conversations.id", ondelete="CASCADE"), nullable=False
    ),
    sa.Column("number", sa.Integer, nullable=False),
    # True for a turn from AddStatement. Such a turn is never pruned.
    sa.Column("told", sa.Boolean, nullable=False),
    sa.Column("time", sa.DateTime, nullable=False),
    sa.Column("key_id", sa.Text, nullable=False),
    # A selfrag.v1.StoredTurn.
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("conversation_id", "number", name="turns_by_number"),
)

# The requests and documents whose words a turn may hold. Erasing one of them deletes the turn.
turn_origins = sa.Table(
    "turn_origins",
    schema,
    *namespace_columns(),
    sa.Column("request_id", sa.Text, sa.ForeignKey("turns.request_id", ondelete="CASCADE"), primary_key=True),
    sa.Column("origin", sa.Text, primary_key=True),
    sa.Index("turn_origins_by_origin", "origin"),
)
