"""From a call's bearer token to its principal. No error quotes the token."""

import asyncio
import hmac
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from selfrag.errors import OverloadedError, UnauthenticatedError
from selfrag.gateway.identity.principal import Principal
from selfrag.runtime.api_keys import digest, is_key
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings.security import AuthSettings
from selfrag.v1.key_lookup_pb2 import FindKeyRequest, FindKeyResponse

if TYPE_CHECKING:
    from selfrag.gateway.identity.oidc import Issuer

FindKey = Callable[..., Awaitable[FindKeyResponse]]

_CACHED_KEYS = 10_000
# Anybody can make a key up, and each one costs the audit service a query.
_LOOKUPS_AT_ONCE = 128
_LOOKUP_SECONDS = 10


class KeyCache:
    """Caches a key for some seconds from the start of its lookup. A revoked key works no longer than that."""

    def __init__(self, find: FindKey, seconds: float) -> None:
        self._find = find
        self._seconds = seconds
        self._found: OrderedDict[str, tuple[float, FindKeyResponse]] = OrderedDict()
        self._lookups: dict[str, asyncio.Task[FindKeyResponse]] = {}

    async def get(self, hashed: str) -> FindKeyResponse:
        if (cached := self._found.get(hashed)) and time.monotonic() < cached[0]:
            return cached[1]
        if hashed not in self._lookups:
            if not cached and len(self._lookups) >= _LOOKUPS_AT_ONCE:
                raise OverloadedError("too many unknown keys are being checked; try again shortly")
            self._lookups[hashed] = lookup = asyncio.create_task(self._look_up(hashed))
            # Retrieve the exception here, since every caller may have been cancelled before it fails.
            lookup.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._lookups[hashed])

    def clear(self) -> None:
        """Replace the dict, so that a lookup in progress writes to the old one and cannot restore a key."""
        self._found = OrderedDict()

    async def _look_up(self, hashed: str) -> FindKeyResponse:
        until, entries = time.monotonic() + self._seconds, self._found
        try:
            found = await self._find(FindKeyRequest(digest=hashed), timeout=_LOOKUP_SECONDS)
        finally:
            del self._lookups[hashed]
        if found.HasField("key"):
            entries[hashed] = until, found
            entries.move_to_end(hashed)
            if len(entries) > _CACHED_KEYS:
                entries.popitem(last=False)
        return found


class Authenticator:
    def __init__(self, settings: AuthSettings, keys: KeyCache, issuer: "Issuer | None") -> None:
        self._enabled = settings.enabled
        self._root = digest(settings.root_key.get_secret_value().strip()) if settings.root_key else ""
        self._keys = keys
        self._issuer = issuer

    async def __call__(self, context: Context) -> Principal:
        if not self._enabled:
            return Principal.unlimited(context.peer().rpartition(":")[0], authenticated=False)
        token = _bearer(context)
        if hmac.compare_digest(digest(token), self._root):
            return Principal.unlimited("root", authenticated=True)
        if self._issuer and not is_key(token):
            return await self._issuer.authenticate(token)
        found = await self._keys.get(digest(token)) if is_key(token) else FindKeyResponse()
        if not found.HasField("key"):
            raise UnauthenticatedError("the API key is unknown")
        if found.key.HasField("revoke_time"):
            raise UnauthenticatedError("the API key was revoked")
        if found.key.HasField("expire_time") and found.key.expire_time.ToNanoseconds() <= time.time_ns():
            raise UnauthenticatedError("the API key has expired")
        return Principal.of_key(found.key, found.tenant)


def _bearer(context: Context) -> str:
    headers = dict(tuple(context.invocation_metadata() or ()))
    scheme, _, token = str(headers.get("authorization", "")).partition(" ")
    if scheme.lower() != "bearer" or not token.strip() or not token.isascii():
        raise UnauthenticatedError(
            "this needs an API key or token; set SELFRAG_TOKEN, or send `Authorization: Bearer ...`"
        )
    return token.strip()
