"""Signing in and out, and choosing a tenant, a name and groups."""

from starlette.datastructures import QueryParams
from starlette.responses import Response

from selfrag.errors import SelfRagError
from selfrag.frontends.console.identity import Identity, remember_token
from selfrag.frontends.console.visit import Visit, see


def show_form(visit: Visit) -> Response:
    identity = visit.identity
    fields = QueryParams(tenant=identity.tenant, name=identity.name, groups="\n".join(identity.groups))
    return visit.page("identity.html", fields=fields)


def switch(visit: Visit) -> Response:
    # One a line, since a directory's group names hold commas.
    groups = tuple(filter(None, map(str.strip, visit.field("groups").split("\n"))))
    identity = Identity(visit.field("tenant"), visit.field("name"), groups)
    try:
        identity.checked(visit.client)
        return identity.remember(visit.request, see("/"))
    except SelfRagError as error:
        return visit.page("identity.html", error)


def sign_in(visit: Visit) -> Response:
    token = visit.field("token")
    identity = Identity().checked(visit.client.with_token(token))
    start = "/" if "ask" in identity.roles else "/queue" if "review" in identity.roles else "/identity"
    return remember_token(visit.request, see(visit.return_path or start), token)


def sign_out(visit: Visit) -> Response:
    return remember_token(visit.request, see("/"), "")
