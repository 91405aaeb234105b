"""A span for each HTTP request. Its URL may name a user, so only the route's pattern is kept."""

import time
from http import HTTPMethod, HTTPStatus
from typing import TYPE_CHECKING, Any

from opentelemetry.trace import SpanKind

from selfrag.runtime.telemetry.meters import Meters
from selfrag.runtime.telemetry.spans import HEADER, Spans, mark_failed, remote_parent

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send


class HttpTracer:
    def __init__(self, app: "ASGIApp", spans: Spans, meters: Meters) -> None:
        self._app = app
        self._spans = spans
        self._meters = meters

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"
        started, status = time.perf_counter(), HTTPStatus.INTERNAL_SERVER_ERROR.value

        async def send_and_keep_status(message: "Message") -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = int(message["status"])
            await send(message)

        parent = remote_parent(dict(scope["headers"]).get(HEADER.encode()))
        with self._spans.start(method, SpanKind.SERVER, {}, parent) as span:
            try:
                await self._app(scope, receive, send_and_keep_status)
            finally:
                labels: dict[str, Any] = {"http.request.method": method, "http.response.status_code": status}
                # A mount is a route too, and has no endpoint. Every mount's prefix is a constant.
                if hasattr(route := scope.get("route"), "endpoint"):
                    labels["http.route"] = scope.get("root_path", "") + getattr(route, "path", "")
                    span.name = f"{method} {labels['http.route']}"
                span.attributes |= labels
                if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                    mark_failed(span, str(status))
                self._meters.http_requests.record(time.perf_counter() - started, labels)
