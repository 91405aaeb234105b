"""API keys. Each change commits together with the event that records it."""

import sqlalchemy as sa

from selfrag.audit.store.tables import api_keys
from selfrag.audit.store.writer import Writer
from selfrag.errors import NotFoundError
from selfrag.v1.events_pb2 import Event
from selfrag.v1.key_lookup_pb2 import FindKeyResponse
from selfrag.v1.keys_pb2 import ApiKey


def create(writer: Writer, event: Event, digest: str) -> None:
    [sequence] = writer.append([event])
    row = {"id": event.api_key.id, "digest": digest, "key": event.api_key.SerializeToString()}
    writer.connection.execute(api_keys.insert(), row | {"tenant": writer.tenant, "sequence": sequence})


def revoke(writer: Writer, event: Event, key_id: str) -> ApiKey:
    named = api_keys.c.tenant == writer.tenant, api_keys.c.id == key_id
    stored = writer.connection.scalar(sa.select(api_keys.c.key).where(*named)) if key_id.isalnum() else None
    if stored is None:
        # The id is not quoted, since a secret is easily given in its place.
        raise NotFoundError("there is no key with that id; `selfrag keys list` shows them")
    key = ApiKey.FromString(stored)
    if not key.HasField("revoke_time"):
        key.revoke_time.CopyFrom(event.time)
        # After this only the log names the user and groups, and the log can be erased.
        key.ClearField("end_user")
        key.ClearField("groups")
        event.api_key.CopyFrom(key)
        writer.append([event])
        writer.connection.execute(api_keys.update().where(*named), {"key": key.SerializeToString()})
    return key


def of_tenant(connection: sa.Connection, tenant: str) -> list[ApiKey]:
    stored = sa.select(api_keys.c.key).filter_by(tenant=tenant).order_by(api_keys.c.sequence)
    return [ApiKey.FromString(serialized) for serialized in connection.scalars(stored)]


def find(connection: sa.Connection, digest: str) -> FindKeyResponse:
    row = connection.execute(sa.select(api_keys).filter_by(digest=digest)).first()
    return FindKeyResponse(key=ApiKey.FromString(row.key), tenant=row.tenant) if row else FindKeyResponse()
