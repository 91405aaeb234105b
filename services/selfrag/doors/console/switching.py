"""Choosing a tenant, a name and groups."""

from starlette.datastructures import QueryParams
from starlette.responses import Response

from selfrag.core.errors import SelfRagError
from selfrag.doors.console.identity import Identity
from selfrag.doors.console.visit import Visit, see


def show_form(visit: Visit) -> Response:
    identity = visit.identity
    fields = QueryParams(tenant=identity.tenant, name=identity.name, groups="\n".join(identity.groups))
    return visit.page("identity.html", fields=fields)


def switch(visit: Visit) -> Response:
    # One a line, since a directory's group names hold commas.
    groups = tuple(filter(None, map(str.strip, visit.field("groups").split("\n"))))
    try:
        identity = Identity(visit.field("tenant") or "default", visit.field("name"), groups)
        identity.scope(visit.client).list_collections()  # The gateway knows which names are valid.
    except SelfRagError as error:
        return visit.page("identity.html", error)
    return identity.remember(see("/"))
