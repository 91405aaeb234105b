"""One HTTP request as a page's handler sees it. Handlers block on the gateway, so they run in threads."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from selfrag.core.errors import SelfRagError
from selfrag.doors.console.identity import Identity
from selfrag.doors.console.templating import render
from selfrag.doors.statuses import http_status


class Visit:
    def __init__(self, request: Request, fields: QueryParams) -> None:
        self.identity = Identity.of(request)
        self.client = self.identity.scope(request.app.state.client)
        self.path = request.path_params
        self.fields = fields
        """A GET's query, or a POST's form."""

    def field(self, name: str) -> str:
        # Browsers send every line end as CRLF.
        return self.fields.get(name, "").replace("\r\n", "\n").strip()

    def page(self, template: str, error: SelfRagError | None = None, /, **context: Any) -> Response:
        status = http_status(error) if error else HTTPStatus.OK
        return self.respond(template, status, str(error or ""), **context)

    def respond(self, template: str, status: HTTPStatus, problem: str, **context: Any) -> Response:
        shared = {"identity": self.identity, "fields": self.fields, "status": status, "problem": problem}
        return HTMLResponse(render(template, shared | context), status)


def route(method: str, path: str, handler: Callable[[Visit], Response]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            fields = QueryParams(await request.body()) if method == "POST" else request.query_params
        except ClientDisconnect:
            return Response(status_code=HTTPStatus.BAD_REQUEST)
        visit = Visit(request, fields)
        try:
            return await run_in_threadpool(handler, visit)
        except SelfRagError as error:
            return visit.page("error.html", error)

    return Route(path, endpoint, methods=[method])


def see(path: str) -> Response:
    """Answer a POST, so that reloading the next page repeats nothing."""
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


def failure_page(request: Request, error: Exception) -> Response:
    visit = Visit(request, QueryParams())
    if not isinstance(error, HTTPException):
        problem = "the console failed; the server's log has the details"
        return visit.respond("error.html", HTTPStatus.INTERNAL_SERVER_ERROR, problem)
    status = HTTPStatus(error.status_code)
    problem = "there is no such page" if status == HTTPStatus.NOT_FOUND else status.description
    response = visit.respond("error.html", status, problem)
    response.headers.update(error.headers or {})
    return response
