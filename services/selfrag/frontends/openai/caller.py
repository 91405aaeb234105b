"""Reads the caller's identity from the headers. The gateway decides what the caller may claim."""

from contextlib import suppress

from starlette.requests import Request

from selfrag.client import Client
from selfrag.errors import InvalidInputError, UnauthenticatedError


def client_for(request: Request) -> Client:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    client: Client = request.app.state.client.with_token(None)
    # A placeholder such as "not needed" is treated as no token. The gateway decides whether one is required.
    with suppress(UnauthenticatedError):
        client = client.with_token(token if scheme.lower() == "bearer" else None)
    groups = (group.strip() for group in _header(request, "Selfrag-Groups").split(","))
    return client.scoped(
        tenant=_header(request, "Selfrag-Tenant"),
        subject=_header(request, "Selfrag-Subject"),
        groups=list(filter(None, groups)),
    )


def _header(request: Request, name: str) -> str:
    # Starlette decodes headers as Latin-1, so "Zoë" would be a different subject here than over gRPC.
    try:
        return ",".join(request.headers.getlist(name)).encode("latin-1").decode()
    except UnicodeDecodeError:
        raise InvalidInputError(f"the header {name} is not valid UTF-8") from None
