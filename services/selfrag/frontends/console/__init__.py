"""The web console: pages rendered on the server, which all work without scripts."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from selfrag.client import Client
from selfrag.frontends.console import (
    asking,
    compliance,
    documents,
    overview,
    reviewing,
    searching,
    session,
    sources,
    unanswered,
)
from selfrag.frontends.console.page_request import failure_page

# A correction and a note at their limits, percent-encoded, take half of this.
_FORM_BYTES = 2**20


def console(client: Client, *, sign_in: bool) -> Starlette:
    """Build the console. `client` has no token; with `sign_in`, each page uses the browser's token."""
    app = Starlette(
        routes=[
            *asking.ROUTES,
            *searching.ROUTES,
            *reviewing.ROUTES,
            *sources.ROUTES,
            *overview.ROUTES,
            *unanswered.ROUTES,
            *session.ROUTES,
            *documents.ROUTES,
            *compliance.ROUTES,
            Mount("/static", StaticFiles(packages=[(__name__, "static")])),
        ],
        exception_handlers={HTTPException: failure_page, Exception: failure_page},
        max_body_size=_FORM_BYTES,
    )
    app.state.client = client
    app.state.sign_in = sign_in
    return app
