"""The calls on conversations."""

from selfrag.client.connection import Connection
from selfrag.v1.scope_pb2 import Scope


class ConversationClient:
    def __init__(self, connection: Connection, scope: Scope) -> None:
        self._connection = connection
        self._scope = scope
