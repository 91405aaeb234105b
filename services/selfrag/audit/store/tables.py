"""The tables. Changing one takes a new revision in ../migrations. Times are microseconds since 1970."""

import sqlalchemy as sa

schema = sa.MetaData()


def _tenant() -> sa.Column[str]:
    return sa.Column("tenant", sa.Text, primary_key=True)


def _sequence() -> sa.Column[int]:
    return sa.Column("sequence", sa.BigInteger, primary_key=True)


# A tenant's head, as a signed checkpoint. Every writer locks this row first.
chains = sa.Table("audit_chains", schema, _tenant(), sa.Column("head", sa.Text))

# The headers are permanent. Retention clears the other columns.
records = sa.Table(
    "audit_records",
    schema,
    _tenant(),
    _sequence(),
    sa.Column("previous_hash", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("body", sa.Text),
    sa.Column("request_id", sa.Text),
    # Null for what retention must never remove: the events that account for removals, and holds.
    sa.Column("time", sa.BigInteger),
    sa.Index("audit_records_by_request", "tenant", "request_id"),
    sa.Index("audit_records_by_time", "tenant", "time"),
)

# An event's salt and text, encrypted. Erasure deletes the row.
texts = sa.Table(
    "audit_texts",
    schema,
    _tenant(),
    _sequence(),
    sa.Column("key_id", sa.Text, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

# From a name's keyed hash to the random id that bodies use for it.
names = sa.Table(
    "audit_names",
    schema,
    _tenant(),
    sa.Column("blind", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Index("audit_names_by_id", "tenant", "id"),
)

# Which events name whom. tags.py explains the roles.
tags = sa.Table(
    "audit_tags",
    schema,
    _tenant(),
    _sequence(),
    sa.Column("name_id", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("request_id", sa.Text),
    sa.Index("audit_tags_by_name", "tenant", "name_id", "role", "version", "request_id"),
)

# What a search needs to know of each request. It is derived from the events, and proves nothing.
requests = sa.Table(
    "audit_requests",
    schema,
    _tenant(),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    # The time of the last event, review or feedback. Retention counts from it.
    sa.Column("last_time", sa.BigInteger, nullable=False),
    # How many of the gateway's events are stored. A repeated append is recognised by it.
    sa.Column("events", sa.Integer, nullable=False),
    sa.Column("collection", sa.Text, nullable=False),
    sa.Column("method", sa.Text, nullable=False),
    sa.Column("purpose", sa.Integer, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("result_sequence", sa.BigInteger),
    sa.Column("outcome", sa.Integer, nullable=False),
    sa.Column("support", sa.Double),
    sa.Column("confidence", sa.Double),
    sa.Column("retrieved", sa.Boolean, nullable=False),
    sa.Column("seconds", sa.Double),
    sa.Column("error_code", sa.Text, nullable=False),
    sa.Column("rating", sa.Integer, nullable=False),
    sa.Column("review", sa.Integer, nullable=False),
    # The events of the latest review and the latest unhelpful rating, or 0.
    sa.Column("review_sequence", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("complaint_sequence", sa.BigInteger, nullable=False, server_default="0"),
    # The answer is a fixed reply or a reviewer's correction, which no critic needs to check.
    sa.Column("prewritten", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("erased", sa.Boolean, nullable=False),
    sa.Column("idempotency", sa.Text),
    sa.Column("receipt", sa.Text),
    sa.Index("audit_requests_by_sequence", "tenant", "sequence"),
    sa.Index("audit_requests_by_time", "tenant", "time", "sequence"),
    sa.Index("audit_requests_by_idempotency", "tenant", "idempotency", unique=True),
)

# The active legal holds. One with neither a name nor a request covers its whole tenant.
holds = sa.Table(
    "audit_holds",
    schema,
    _tenant(),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("name_id", sa.Text),
    sa.Column("request_id", sa.Text),
)

# `key` is a selfrag.v1.ApiKey, `digest` the hash of its secret, and `sequence` the event of its creation.
api_keys = sa.Table(
    "audit_api_keys",
    schema,
    _tenant(),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("key", sa.LargeBinary, nullable=False),
    sa.Index("audit_api_keys_by_digest", "digest", unique=True),
)

# Keyed hashes of a set of groups and of one of its members. audiences.py explains them.
audiences = sa.Table(
    "audit_audiences",
    schema,
    _tenant(),
    sa.Column("request_id", sa.Text, primary_key=True),
    sa.Column("audience", sa.Text, primary_key=True),
    sa.Column("member", sa.Text, primary_key=True),
)

# The corrections and rejections that change later answers, by the review's event. `context` is a keyed hash
# of the request's collection and filter, and `question` one of its question.
verdicts = sa.Table(
    "audit_verdicts",
    schema,
    _tenant(),
    _sequence(),
    sa.Column("request_id", sa.Text, nullable=False),
    sa.Column("context", sa.Text, nullable=False),
    sa.Column("question", sa.Text, nullable=False),
    sa.Index("audit_verdicts_by_context", "tenant", "context"),
)

# Keyed hashes of the words of an answer, by its result's event. fingerprints.py explains them.
fingerprints = sa.Table(
    "audit_fingerprints",
    schema,
    _tenant(),
    _sequence(),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("request_id", sa.Text, nullable=False),
    sa.Index("audit_fingerprints_by_digest", "tenant", "digest", "sequence"),
)

# The last event that Kafka has acknowledged.
published = sa.Table(
    "audit_published", schema, _tenant(), sa.Column("sequence", sa.BigInteger, nullable=False)
)
