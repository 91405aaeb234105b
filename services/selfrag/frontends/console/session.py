"""Signing in and out, and choosing a tenant, a name and groups."""

from starlette.datastructures import QueryParams
from starlette.responses import Response

from selfrag.errors import SelfRagError
from selfrag.frontends.console.identity import Identity, remember_token
from selfrag.frontends.console.page_request import PageRequest, redirect, route

_START_PAGES = {"ask": "/", "review": "/queue", "ingest": "/documents"}


def start_page(identity: Identity) -> str:
    return next((path for role, path in _START_PAGES.items() if role in identity.roles), "/identity")


def show_form(request: PageRequest) -> Response:
    identity = request.identity
    fields = QueryParams(tenant=identity.tenant, name=identity.name, groups="\n".join(identity.groups))
    return request.page("identity.html", fields=fields)


def switch(request: PageRequest) -> Response:
    # Groups are entered one per line, because LDAP group names contain commas.
    groups = tuple(filter(None, map(str.strip, request.field("groups").split("\n"))))
    identity = Identity(request.field("tenant"), request.field("name"), groups)
    try:
        identity.checked(request.client)
        return identity.remember(request.http, redirect("/"))
    except SelfRagError as error:
        return request.page("identity.html", error)


def sign_in(request: PageRequest) -> Response:
    token = request.field("token")
    identity = Identity().checked(request.client.with_token(token))
    return remember_token(request.http, redirect(request.return_path or start_page(identity)), token)


def sign_out(request: PageRequest) -> Response:
    return remember_token(request.http, redirect("/"), "")


ROUTES = [
    route("GET", "/identity", show_form),
    route("POST", "/identity", switch),
    route("POST", "/sign-in", sign_in, public=True),
    route("POST", "/sign-out", sign_out, public=True),
]
