"""The calls on API keys, passed on to audit."""

import time

from selfrag import limits
from selfrag.errors import InvalidInputError, PermissionDeniedError, PreconditionError
from selfrag.gateway.identity.authentication import KeyCache
from selfrag.gateway.identity.interceptor import current_principal
from selfrag.gateway.peers import Peers
from selfrag.gateway.validation import validate_scope
from selfrag.runtime.rpc import Context
from selfrag.v1 import keys_pb2 as pb
from selfrag.v1.keys_pb2_grpc import IdentityServiceServicer, KeyServiceServicer
from selfrag.v1.scope_pb2 import Scope

_LAST_SECOND = 253_402_300_799  # Of the year 9999, where a Timestamp ends.


class KeyProxy(KeyServiceServicer, IdentityServiceServicer):
    def __init__(self, peers: Peers, cache: KeyCache) -> None:
        self._keys = peers.keys
        self._cache = cache

    async def CreateKey(self, request: pb.CreateKeyRequest, context: Context) -> pb.CreateKeyResponse:
        # A key that anybody could have made would be trusted once authentication is turned on.
        if not current_principal.get().authenticated:
            raise PreconditionError(
                "this gateway asks for no key; set SELFRAG_AUTH__ENABLED=true and SELFRAG_AUTH__ROOT_KEY"
            )
        _validate_key(request.key)
        _require_control(request.key)
        return await self._keys.CreateKey(request)

    async def ListKeys(self, request: pb.ListKeysRequest, context: Context) -> pb.ListKeysResponse:
        return pb.ListKeysResponse(keys=filter(_controls, (await self._keys.ListKeys(request)).keys))

    async def RevokeKey(self, request: pb.RevokeKeyRequest, context: Context) -> pb.RevokeKeyResponse:
        for key in (await self._keys.ListKeys(pb.ListKeysRequest(scope=request.scope))).keys:
            if key.id == request.id:
                _require_control(key)
        response = await self._keys.RevokeKey(request)
        self._cache.clear()
        return response

    async def GetIdentity(self, request: pb.GetIdentityRequest, context: Context) -> pb.GetIdentityResponse:
        principal = current_principal.get()
        return pb.GetIdentityResponse(
            scope=request.scope,
            roles=[role for role in pb.Role.values() if role and principal.has(role)],
            delegate=principal.delegate,
            all_tenants=principal.all_tenants,
            authenticated=principal.authenticated,
        )


def _controls(key: pb.ApiKey) -> bool:
    return current_principal.get().all_tenants or not key.all_tenants


def _require_control(key: pb.ApiKey) -> None:
    if not _controls(key):
        raise PermissionDeniedError("only a key for all tenants may create or revoke another such key")


def _validate_key(key: pb.ApiKey) -> None:
    if not key.name.strip() or len(key.name) > limits.TAG_CHARACTERS:
        raise InvalidInputError(f"a key needs a name of at most {limits.TAG_CHARACTERS:,} characters")
    if not key.roles or not all(role and role in pb.Role.values() for role in key.roles):
        raise InvalidInputError("a key needs one or more of the roles ask, ingest, review and admin")
    if key.delegate and (key.end_user or key.groups):
        raise InvalidInputError(
            "a delegate key names an end user and groups in each call, and has none itself"
        )
    if key.HasField("expire_time") and not time.time() < key.expire_time.seconds <= _LAST_SECOND:
        raise InvalidInputError("a key's expiry must be in the future")
    validate_scope(Scope(end_user=key.end_user, groups=key.groups))
    key.roles[:] = sorted(set(key.roles))
