"""Whether a caller may read one recorded request."""

import sqlalchemy as sa

from selfrag.audit.store import audiences, reading, recording
from selfrag.runtime.key_file import Keys
from selfrag.v1.scope_pb2 import REACH_OWN, Scope


def require_access(scope: Scope, request_id: str, connection: sa.Connection, keys: Keys) -> None:
    """Raise the same error for a request that the scope may not read as for one that does not exist."""
    row = recording.find(connection, scope.tenant, request_id)
    if scope.reach == REACH_OWN:
        [first_record] = reading.at(connection, scope.tenant, [row["sequence"]]).values()
        allowed = recording.could_have_asked(scope, first_record.event(keys).event)
    else:
        allowed = not audiences.unreadable(connection, keys, scope, [request_id])
    if not allowed:
        raise recording.no_such_request(request_id)
