"""selfrag.v1.KeyService and KeyLookupService. The gateway decides who may call them."""

from functools import partial

from selfrag.audit.log import Log
from selfrag.audit.store import api_keys
from selfrag.record.events import annotation
from selfrag.runtime.api_keys import digest, new_key
from selfrag.runtime.rpc import Context
from selfrag.v1 import keys_pb2 as pb
from selfrag.v1.key_lookup_pb2 import FindKeyRequest, FindKeyResponse
from selfrag.v1.key_lookup_pb2_grpc import KeyLookupServiceServicer
from selfrag.v1.keys_pb2_grpc import KeyServiceServicer


class ApiKeysServicer(KeyServiceServicer, KeyLookupServiceServicer):
    def __init__(self, log: Log) -> None:
        self._log = log

    async def CreateKey(self, request: pb.CreateKeyRequest, context: Context) -> pb.CreateKeyResponse:
        event = annotation(request.scope, api_key=request.key)
        event.api_key.id, secret = new_key()
        event.api_key.create_time.CopyFrom(event.time)
        event.api_key.ClearField("revoke_time")
        create = partial(api_keys.create, event=event, digest=digest(secret))
        _, receipt = await self._log.write(request.scope.tenant, create)
        return pb.CreateKeyResponse(key=event.api_key, secret=secret, receipt=receipt)

    async def ListKeys(self, request: pb.ListKeysRequest, context: Context) -> pb.ListKeysResponse:
        return pb.ListKeysResponse(
            keys=await self._log.database.read(api_keys.of_tenant, request.scope.tenant)
        )

    async def RevokeKey(self, request: pb.RevokeKeyRequest, context: Context) -> pb.RevokeKeyResponse:
        revoke = partial(api_keys.revoke, event=annotation(request.scope), key_id=request.id)
        key, receipt = await self._log.write(request.scope.tenant, revoke)
        return pb.RevokeKeyResponse(key=key, receipt=receipt)

    async def FindKey(self, request: FindKeyRequest, context: Context) -> FindKeyResponse:
        return await self._log.database.read(api_keys.find, request.digest)
