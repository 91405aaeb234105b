"""The tables. Changing one takes a new revision in migrations."""

import sqlalchemy as sa

schema = sa.MetaData()


def _key(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, primary_key=True) for name in names]


examples = sa.Table(
    "finetune_lessons",
    schema,
    *_key("tenant", "request_id"),
    # The request's last event that the example reflects. It is used to recognise a redelivered event.
    sa.Column("sequence", sa.BigInteger, nullable=False),
    # A TrainingExample as JSON, or null if the request gave none.
    sa.Column("lesson", sa.LargeBinary),
)

# The repair calls behind an example. Erasing a document that one of them cited removes the example.
repairs = sa.Table("finetune_repairs", schema, *_key("tenant", "repair_id", "request_id"))

# Requests that must never be learnt from again.
erased = sa.Table("finetune_erased", schema, *_key("tenant", "request_id"))

# Without Kafka: how far each tenant's log has been read, and the events that could not be handled.
cursors = sa.Table(
    "finetune_cursors", schema, *_key("tenant"), sa.Column("sequence", sa.BigInteger, nullable=False)
)
dead_letters = sa.Table(
    "finetune_dead_letters",
    schema,
    *_key("tenant"),
    sa.Column("sequence", sa.BigInteger, primary_key=True),
    sa.Column("cause", sa.Text, nullable=False),
)

models = sa.Table(
    "finetune_models",
    schema,
    *_key("identity"),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("parent", sa.Text, nullable=False),
    sa.Column("time", sa.Text, nullable=False),
)
trained_on = sa.Table("finetune_trained_on", schema, *_key("request_id", "identity"))
