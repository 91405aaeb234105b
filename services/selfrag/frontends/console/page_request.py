"""One HTTP request as a page's handler sees it. Handlers block on the gateway, so they run in threads."""

import re
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from selfrag.client import Client
from selfrag.errors import InvalidInputError, PermissionDeniedError, SelfRagError, UnauthenticatedError
from selfrag.frontends.console.identity import ANONYMOUS, Identity, token_of
from selfrag.frontends.console.templating import TEMPLATES
from selfrag.frontends.statuses import http_status, retry_headers
from selfrag.runtime.scope import DEFAULT_TENANT

_LOCAL_PATH = re.compile(r"/[a-z][!-\[\]-~]*")


class PageRequest:
    def __init__(self, http: Request, fields: QueryParams) -> None:
        self.http = http
        self.identity = ANONYMOUS
        self.client: Client = http.app.state.client
        if not http.app.state.sign_in:
            claimed = Identity.claimed(http)
            self._set_identity(replace(claimed, tenant=claimed.tenant or DEFAULT_TENANT))
        self.path = http.path_params
        self.fields = fields
        """A GET's query, or a POST's form."""

    def authenticate(self) -> None:
        if self.http.app.state.sign_in:
            self.client = self.client.with_token(token_of(self.http))
            try:
                self._set_identity(Identity.claimed(self.http).checked(self.client))
            except (InvalidInputError, PermissionDeniedError):
                # The cookie's claims belong to an earlier token, and would lock this one out of every page.
                self._set_identity(Identity().checked(self.client))

    def _set_identity(self, identity: Identity) -> None:
        self.identity = identity
        self.client = identity.scope(self.client)

    @property
    def return_path(self) -> str:
        """The page to go on to after signing in, which is never on another site."""
        url = self.http.url
        here = f"{url.path}?{url.query}".removesuffix("?")
        path = self.field("next") if self.http.method == "POST" else here
        return path if _LOCAL_PATH.fullmatch(path) else ""

    def field(self, name: str) -> str:
        # Browsers send every line end as CRLF.
        return self.fields.get(name, "").replace("\r\n", "\n").strip()

    def page(self, template: str, error: SelfRagError | None = None, /, **context: Any) -> Response:
        status = http_status(error) if error else HTTPStatus.OK
        response = self.respond(template, status, str(error or ""), **context)
        response.headers.update(retry_headers(error))
        return response

    def respond(self, template: str, status: HTTPStatus, problem: str, **context: Any) -> Response:
        shared = {"identity": self.identity, "fields": self.fields, "status": status, "problem": problem}
        return HTMLResponse(TEMPLATES.get_template(template).render(shared | context), status)


def route(
    method: str,
    path: str,
    handler: Callable[[PageRequest], Response],
    *,
    public: bool = False,
    upload_bytes: int | None = None,
) -> Route:
    """With `upload_bytes`, the handler reads the body itself, once it knows that the user may send it."""

    def serve(request: PageRequest) -> Response:
        try:
            if not public:
                request.authenticate()
            return handler(request)
        except SelfRagError as error:
            if isinstance(error, UnauthenticatedError) or public:
                return _sign_in_page(request, error)
            return request.page("error.html", error)

    async def endpoint(http: Request) -> Response:
        try:
            is_form = method == "POST" and not upload_bytes
            fields = QueryParams(await http.body()) if is_form else http.query_params
            return await run_in_threadpool(serve, PageRequest(http, fields))
        except ClientDisconnect:
            return Response(status_code=HTTPStatus.BAD_REQUEST)

    return Route(path, endpoint, methods=[method], max_body_size=upload_bytes)


def _sign_in_page(request: PageRequest, error: SelfRagError) -> Response:
    request.identity = ANONYMOUS
    tried = token_of(request.http) or request.field("token")
    problem = str(error) if tried else ""
    response = request.respond("sign_in.html", http_status(error), problem, return_path=request.return_path)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def redirect(path: str) -> Response:
    """Redirect after a POST, so that reloading the next page does not send the form again."""
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


def failure_page(http: Request, error: Exception) -> Response:
    request = PageRequest(http, QueryParams())
    if not isinstance(error, HTTPException):
        problem = "the console failed; the server's log has the details"
        return request.respond("error.html", HTTPStatus.INTERNAL_SERVER_ERROR, problem)
    status = HTTPStatus(error.status_code)
    problem = "there is no such page" if status == HTTPStatus.NOT_FOUND else status.description
    response = request.respond("error.html", status, problem)
    response.headers.update(error.headers or {})
    return response
