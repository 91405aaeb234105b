"""Errors in the shape that OpenAI's clients read."""

from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from selfrag.errors import InvalidInputError, SelfRagError
from selfrag.frontends.statuses import http_status, retry_headers

_TYPES = {
    HTTPStatus.UNAUTHORIZED: "authentication_error",
    HTTPStatus.FORBIDDEN: "permission_error",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_error",
}
# OpenAI's clients act on these codes. Any other error uses the name of its gRPC status.
_CODES = {
    "NOT_FOUND": "model_not_found",
    "UNAUTHENTICATED": "invalid_api_key",
    "RESOURCE_EXHAUSTED": "rate_limit_exceeded",
}


class ParameterError(InvalidInputError):
    def __init__(self, parameter: str, problem: str) -> None:
        super().__init__(f"{parameter}: {problem}")
        self.parameter = parameter


def error_body(error: SelfRagError) -> dict[str, Any]:
    parameter = error.parameter if isinstance(error, ParameterError) else None
    return _body(http_status(error), str(error), _CODES.get(error.code, error.code.lower()), parameter)


async def error_response(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        return JSONResponse(_body(status, error.detail), status, error.headers)
    if not isinstance(error, SelfRagError):
        error = SelfRagError("the server failed; its log has the details")
    status = http_status(error)
    challenge = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    return JSONResponse(error_body(error), status, challenge | retry_headers(error))


def _body(
    status: HTTPStatus, message: str, code: str | None = None, parameter: str | None = None
) -> dict[str, Any]:
    general = "server_error" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else "invalid_request_error"
    kind = _TYPES.get(status, general)
    return {"error": {"message": message, "type": kind, "param": parameter, "code": code}}
