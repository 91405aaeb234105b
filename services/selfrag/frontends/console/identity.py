"""Who is using the console: what the browser claims, and the token with which the gateway checks it."""

from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from selfrag.client import Client
from selfrag.errors import InvalidInputError
from selfrag.record.describe import words_for
from selfrag.v1.keys_pb2 import Role

_CLAIMS, _TOKEN = "selfrag_identity", "selfrag_token"
# A browser silently drops a cookie of more than 4,096 bytes.
_COOKIE_BYTES = 3_800


@dataclass(frozen=True)
class Identity:
    """The defaults grant every right. They apply when the console has no sign-in."""

    tenant: str = ""
    name: str = ""
    groups: tuple[str, ...] = ()
    roles: tuple[str, ...] = ("ask", "ingest", "review", "admin")
    delegate: bool = True
    all_tenants: bool = True
    signed_in: bool = False

    @classmethod
    def claimed(cls, request: Request) -> Self:
        cookie = request.cookies.get(_CLAIMS, "")
        kept = QueryParams(cookie if len(cookie) <= _COOKIE_BYTES else "")
        return cls(kept.get("tenant", ""), kept.get("name", ""), tuple(kept.getlist("group")))

    def checked(self, client: Client) -> Self:
        """Return the identity as the gateway confirms it. It refuses claims that the token may not make."""
        found = self.scope(client).keys.whoami()
        return replace(
            self,
            tenant=found.scope.tenant,
            name=found.scope.end_user,
            groups=tuple(found.scope.groups),
            roles=tuple(words_for(Role, role) for role in found.roles),
            delegate=found.delegate,
            all_tenants=found.all_tenants,
            signed_in=found.authenticated,
        )

    def scope(self, client: Client) -> Client:
        return client.scoped(tenant=self.tenant, end_user=self.name, groups=self.groups)

    def remember(self, request: Request, response: Response) -> Response:
        claims = urlencode({"tenant": self.tenant, "name": self.name, "group": self.groups}, doseq=True)
        if len(claims) > _COOKIE_BYTES:
            raise InvalidInputError("the tenant, name and groups are too long for a browser to remember")
        return _set_cookie(request, response, _CLAIMS, claims)


ANONYMOUS = Identity(roles=(), delegate=False, all_tenants=False)


def token_of(request: Request) -> str:
    """Return the token from the header, which a sign-in proxy sets, or else from the cookie."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else request.cookies.get(_TOKEN, "")


def remember_token(request: Request, response: Response, token: str) -> Response:
    """Store the token in a cookie, so that any replica can serve the next page. An empty one signs out."""
    if len(token) > _COOKIE_BYTES:
        raise InvalidInputError("the token is too long for a browser to remember; have a proxy send it")
    # The stored claims were made with the previous token, which may have had other rights.
    response.delete_cookie(_CLAIMS)
    return _set_cookie(request, response, _TOKEN, token)


def _set_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    # Behind a proxy that terminates TLS, only the Origin header shows that the browser uses HTTPS.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
    response.set_cookie(name, value, None if value else 0, secure=secure, httponly=True, samesite="lax")
    return response
