"""The web console: pages rendered on the server, with no script."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from selfrag.client import Client
from selfrag.frontends.console import asking, overview, reviewing, searching, session, sources
from selfrag.frontends.console.page_request import failure_page, route

# A correction and a note at their limits, percent-encoded, take half of this.
_FORM_BYTES = 2**20


def console(client: Client, *, sign_in: bool) -> Starlette:
    """Build the console. `client` has no token; with `sign_in`, each page uses the browser's token."""
    app = Starlette(
        routes=[
            route("GET", "/", asking.show_form),
            route("POST", "/answers", asking.ask),
            route("GET", "/answers/{request_id}", asking.show_answer),
            route("POST", "/answers/{request_id}/feedback", asking.send_feedback),
            route("GET", "/requests", searching.search),
            route("GET", "/export", searching.export),
            route("GET", "/requests/{request_id}", reviewing.show_request),
            route("GET", "/requests/{request_id}/sources/{number}", sources.show_source),
            route("POST", "/requests/{request_id}/review", reviewing.review),
            route("GET", "/queue", reviewing.show_queue),
            route("GET", "/overview", overview.show_overview),
            route("GET", "/identity", session.show_form),
            route("POST", "/identity", session.switch),
            route("POST", "/sign-in", session.sign_in, public=True),
            route("POST", "/sign-out", session.sign_out, public=True),
            Mount("/static", StaticFiles(packages=[(__name__, "static")])),
        ],
        exception_handlers={HTTPException: failure_page, Exception: failure_page},
        max_body_size=_FORM_BYTES,
    )
    app.state.client = client
    app.state.sign_in = sign_in
    return app
