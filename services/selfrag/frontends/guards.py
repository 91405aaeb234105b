"""Middleware that refuses other web sites, since a browser lets any site send requests to a loopback port."""

from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from selfrag.frontends.address import split_address

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "script-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With "no-referrer", browsers would send our own forms with the origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class HostGuard:
    """Refuses unknown host names and adds the security headers. It wraps every HTTP frontend."""

    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self.app = app
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self.app
        if not self._is_ours(split_address(Headers(scope=scope).get("host", ""))[0]):
            app = PlainTextResponse("This host name is not listed in SELFRAG_CONSOLE__HOSTS.", 421)
        await app(scope, receive, send_guarded)

    def _is_ours(self, host: str) -> bool:
        # DNS rebinding needs a name, so a bare address is safe.
        with suppress(ValueError):
            ip_address(host)
            return True
        return host in self._hosts


class SiteGuard:
    """Refuses cross-site requests. It wraps any frontend that a browser can use without an explicit token."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, headers = self.app, Headers(scope=scope)
        if _from_another_site(headers) and not _follows_a_link(scope["method"], headers):
            app = PlainTextResponse("Requests from other sites are refused.", 403)
        await app(scope, receive, send)


def _from_another_site(headers: Headers) -> bool:
    """Another port on this host counts as another site. A POST with neither header is not from a browser."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2].lower() != headers["host"].lower()


def _follows_a_link(method: str, headers: Headers) -> bool:
    """Only a top-level page load passes: reads are audited, so a hidden image or frame must not cause one."""
    return method == "GET" and headers.get("sec-fetch-dest") == "document"
