"""Who is using the console. There is no sign-in, so it is whatever the browser says."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from selfrag.client import Client
from selfrag.core.errors import InvalidInputError

_COOKIE = "selfrag_identity"
# A browser drops a cookie of more than 4,096 bytes without a word.
_COOKIE_BYTES = 3_800


@dataclass(frozen=True)
class Identity:
    tenant: str
    name: str
    groups: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self._encoded()) > _COOKIE_BYTES:
            raise InvalidInputError("the tenant, name and groups are too long for a browser to remember")

    @classmethod
    def of(cls, request: Request) -> Self:
        kept = QueryParams(request.cookies.get(_COOKIE, ""))
        try:
            return cls(kept.get("tenant") or "default", kept.get("name", ""), tuple(kept.getlist("group")))
        except InvalidInputError:
            return cls("default", "", ())

    def scope(self, client: Client) -> Client:
        return client.scoped(tenant=self.tenant, end_user=self.name, groups=self.groups)

    def remember(self, response: Response) -> Response:
        response.set_cookie(_COOKIE, self._encoded(), httponly=True, samesite="lax")
        return response

    def _encoded(self) -> str:
        return urlencode({"tenant": self.tenant, "name": self.name, "group": self.groups}, doseq=True)
