"""The calls on API keys, reached as `Client.keys`."""

from selfrag.client.connection import Connection
from selfrag.v1 import keys_pb2 as pb
from selfrag.v1.keys_pb2_grpc import IdentityServiceStub, KeyServiceStub
from selfrag.v1.scope_pb2 import Scope


class KeyClient:
    def __init__(self, connection: Connection, scope: Scope) -> None:
        self._call = connection.call
        self._stub = KeyServiceStub(connection.channel)
        self._identity = IdentityServiceStub(connection.channel)
        self._scope = scope

    def create(self, key: pb.ApiKey) -> pb.CreateKeyResponse:
        """The response holds the only copy of the secret."""
        return self._call(self._stub.CreateKey, pb.CreateKeyRequest(scope=self._scope, key=key))

    def list(self) -> list[pb.ApiKey]:
        return list(self._call(self._stub.ListKeys, pb.ListKeysRequest(scope=self._scope)).keys)

    def revoke(self, key_id: str) -> pb.RevokeKeyResponse:
        return self._call(self._stub.RevokeKey, pb.RevokeKeyRequest(scope=self._scope, id=key_id))

    def whoami(self) -> pb.GetIdentityResponse:
        """Return the identity and roles that the gateway gives this client's token and scope."""
        return self._call(self._identity.GetIdentity, pb.GetIdentityRequest(scope=self._scope))
