"""Checks OIDC tokens against the keys that their issuer publishes."""

import asyncio
import logging
import math
import ssl
import time
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jwt

from selfrag.errors import InvalidInputError, UnauthenticatedError, UnavailableError
from selfrag.gateway.identity.principal import Principal
from selfrag.record.describe import words_for
from selfrag.runtime.settings.security import AuthSettings
from selfrag.runtime.tls import is_loopback, read_authority
from selfrag.v1.keys_pb2 import Role

# Only public-key algorithms are allowed, so that nobody but the issuer can sign a token.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
# Role names are prefixed, so that the issuer's own "admin" role does not make a selfrag admin.
_ROLES = {f"selfrag.{words_for(Role, role)}": role for role in Role.values() if role}
_CLOCK_SKEW_SECONDS = 30
_FETCH_SECONDS = 5
# The keys are fetched again when they are this old, or when a token names another one.
FRESH_SECONDS = 300
# The least time between two fetches.
PAUSE_SECONDS = 5
# While the issuer is down, the cached keys are used until they are this old.
USABLE_SECONDS = 3600

logger = logging.getLogger(__name__)


class Issuer:
    """Verifies tokens, and caches the issuer's keys.

    PyJWT's `PyJWKClient` is not used because it blocks the event loop, and refuses every token once its
    cache expires while the issuer is down.
    """

    def __init__(self, settings: AuthSettings) -> None:
        self._settings = settings
        self._url = settings.oidc_issuer or ""
        if not _is_secure(self._url):
            raise InvalidInputError("SELFRAG_AUTH__OIDC_ISSUER must be an https URL")
        authority = (
            read_authority(settings.oidc_ca_file).decode(errors="ignore") if settings.oidc_ca_file else None
        )
        self._trust = ssl.create_default_context(cadata=authority) if authority else True
        self._keys: list[dict[str, Any]] = []
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def authenticate(self, token: str) -> Principal:
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in _ALGORITHMS:
                raise UnauthenticatedError("the token must be signed with RSA, ECDSA or EdDSA")
            published = await self._key(header.get("kid"))
            if published.get("alg", header["alg"]) != header["alg"]:
                raise jwt.InvalidAlgorithmError("its key is for another algorithm")
            claims = jwt.decode(
                token,
                jwt.PyJWK(published, header["alg"]),
                algorithms=_ALGORITHMS,
                issuer=self._url,
                audience=self._settings.oidc_audience,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "sub"]},
            )
        except jwt.InvalidSignatureError:
            raise UnauthenticatedError("the token's signature is wrong") from None
        except jwt.DecodeError:
            raise UnauthenticatedError("that is neither an API key nor a well-formed token") from None
        except jwt.ExpiredSignatureError:
            raise UnauthenticatedError("the token has expired") from None
        except jwt.PyJWTError as error:
            raise UnauthenticatedError(f"the token is refused: {str(error)[:100]}") from None
        return _principal(claims, self._settings)

    async def _key(self, key_id: str | None) -> dict[str, Any]:
        def matching() -> list[dict[str, Any]]:
            usable = time.monotonic() - self._fetched < USABLE_SECONDS
            return [key for key in self._keys if usable and key_id in (None, key.get("kid"))]

        stale = time.monotonic() - self._fetched > FRESH_SECONDS
        # Whoever has a usable key does not wait for somebody else's fetch.
        if not matching() or (stale and not self._fetching.locked()):
            async with self._fetching:
                if time.monotonic() - self._tried >= PAUSE_SECONDS:
                    await self._fetch()
        if len(found := matching()) == 1:
            return found[0]
        if self._tried > self._fetched:
            raise UnavailableError("cannot get the OIDC issuer's keys; the gateway's log has the details")
        raise UnauthenticatedError("the token was not signed with a key of the issuer's")

    async def _fetch(self) -> None:
        try:
            async with (
                asyncio.timeout(_FETCH_SECONDS),
                httpx2.AsyncClient(verify=self._trust, trust_env=not _is_local(self._url)) as http,
            ):
                discovery = await http.get(f"{self._url.rstrip('/')}/.well-known/openid-configuration")
                metadata = discovery.raise_for_status().json()
                if metadata["issuer"] != self._url:
                    raise ValueError(f"it calls itself {metadata['issuer']!r}")
                if not _is_secure(metadata["jwks_uri"]):
                    raise ValueError("its jwks_uri is not an https URL")
                keys = (await http.get(metadata["jwks_uri"])).raise_for_status().json()["keys"]
                self._keys = [key for key in keys if key.get("use", "sig") == "sig"]
        except (httpx2.HTTPError, TimeoutError, AttributeError, KeyError, TypeError, ValueError) as error:
            logger.warning("Cannot get the keys of the OIDC issuer %s: %r", self._url, error)
            self._tried = time.monotonic()
        else:
            self._fetched = self._tried = time.monotonic()


def _principal(claims: dict[str, Any], settings: AuthSettings) -> Principal:
    def name(claim: str) -> str:
        value = _claim(claims, claim)
        if not value or not isinstance(value, str):
            raise UnauthenticatedError(f"the token has no {claim!r} claim that is a string")
        return value

    def names(claim: str) -> tuple[str, ...]:
        value = _claim(claims, claim)
        return tuple(
            item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)
        )

    # Entra ID leaves out the groups of a user who has over 200, and points to where they can be fetched.
    if _claim(claims.get("_claim_names"), settings.oidc_groups_claim):
        raise UnauthenticatedError(
            "the issuer left the groups out of the token because there are too many; "
            "have it send only the groups that are assigned to this application"
        )
    roles = [word for entry in names(settings.oidc_roles_claim) for word in entry.split()]
    if settings.oidc_default_role:
        roles.append(f"selfrag.{settings.oidc_default_role}")
    return Principal(
        caller=f"oidc:{name('sub')}",
        tenant=settings.oidc_tenant or name(settings.oidc_tenant_claim),
        roles=frozenset(_ROLES[role] for role in roles if role in _ROLES),
        end_user=name(settings.oidc_user_claim),
        groups=names(settings.oidc_groups_claim),
    )


def _claim(claims: Any, path: str) -> Any:
    """Look up a claim by its exact name, which may hold dots, or else by a dotted path into objects."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    first, dot, rest = path.partition(".")
    return _claim(claims.get(first), rest) if dot else None


def _is_local(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def _is_secure(url: str) -> bool:
    try:
        return (
            _is_local(url)
            if url.startswith("http://")
            else url.startswith("https://") and bool(urlsplit(url).hostname)
        )
    except ValueError:
        return False
