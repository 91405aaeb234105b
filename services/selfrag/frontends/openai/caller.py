"""Who calls, from the request's headers. The gateway decides what they may claim."""

from contextlib import suppress

from starlette.requests import Request

from selfrag.client import Client
from selfrag.errors import InvalidInputError, UnauthenticatedError


def client_for(request: Request) -> Client:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    client: Client = request.app.state.client.with_token(None)
    # A placeholder such as "not needed" is no token. The gateway knows whether it needs one.
    with suppress(UnauthenticatedError):
        client = client.with_token(token if scheme.lower() == "bearer" else None)
    groups = (each.strip() for each in _header(request, "Selfrag-Groups").split(","))
    return client.scoped(
        tenant=_header(request, "Selfrag-Tenant"),
        subject=_header(request, "Selfrag-Subject"),
        groups=list(filter(None, groups)),
    )


def _header(request: Request, name: str) -> str:
    # Starlette reads a header as Latin-1, which would make "Zoë" another subject than gRPC's.
    try:
        return ",".join(request.headers.getlist(name)).encode("latin-1").decode()
    except UnicodeDecodeError:
        raise InvalidInputError(f"the header {name} is not valid UTF-8") from None
