"""What identifies the log, and the keys that it needs."""

import json
from contextlib import suppress

import sqlalchemy as sa

from selfrag.audit.store.tables import chains, records
from selfrag.runtime.register import Positions


def positions(connection: sa.Connection) -> Positions:
    """Return each chain's length. Its id is its first event's hash, which retention and erasure keep."""
    of_tenant = records.c.tenant == chains.c.tenant
    first = sa.select(records.c.hash).where(of_tenant, records.c.sequence == 1).scalar_subquery()
    last = sa.select(sa.func.max(records.c.sequence)).where(of_tenant).scalar_subquery()
    rows = connection.execute(sa.select(chains.c.tenant, first, last))
    return {(tenant, first_hash): length for tenant, first_hash, length in rows if first_hash}


def signing_keys(connection: sa.Connection) -> set[str]:
    """Return the ids of the keys that signed the heads. A damaged head stops only its own tenant."""
    found = set()
    for head in connection.scalars(sa.select(chains.c.head)):
        with suppress(LookupError, TypeError, ValueError):
            found.add(str(json.loads(head)["key_id"]))
    return found
