"""Where the HTTP server listens, and which names it answers to."""

import os
import re
import socket

from selfrag.errors import InvalidInputError, PreconditionError
from selfrag.runtime.settings import Settings
from selfrag.runtime.tls import is_loopback

_DEFAULT_PORT = 8051
_DEFAULT_GATEWAY_PORT = Settings.model_fields["listen"].default.rpartition(":")[2]
_ADDRESS = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{1,5}))?")


def split_address(address: str) -> tuple[str, int | None]:
    """Read HOST or HOST:PORT. The host is empty if it is neither."""
    found = _ADDRESS.fullmatch(address.lower())
    if not found:
        return "", None
    return found[1] or found[2], int(found[3]) if found[3] else None


def console_address(settings: Settings) -> tuple[str, int]:
    if settings.console.listen is None:
        # A gateway on another port is probably the second on its host, so its console picks a free port.
        on_default_port = settings.listen.rpartition(":")[2] == _DEFAULT_GATEWAY_PORT
        return "127.0.0.1", _DEFAULT_PORT if on_default_port else 0
    host, port = split_address(settings.console.listen)
    if not host or port is None or port > 65535:
        raise InvalidInputError(f"the console cannot listen on {settings.console.listen!r}: give HOST:PORT")
    if not (is_loopback(host) or settings.auth.enabled or settings.console.allow_unauthenticated):
        raise InvalidInputError(
            f"the console has no sign-in, so whoever reaches {settings.console.listen} could read every "
            "record; use a loopback address, set SELFRAG_AUTH__ENABLED=true, or else set "
            "SELFRAG_CONSOLE__ALLOW_UNAUTHENTICATED=true"
        )
    return host, port


def host_names(settings: Settings) -> set[str]:
    named = ["localhost", settings.console.listen or "", *settings.console.hosts.split(",")]
    return {split_address(address.strip())[0] for address in named} - {""}


def bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "the host is unknown"
        raise PreconditionError(
            f"the console cannot listen on {_joined(host, port)}: {cause}; see --console and --no-console"
        ) from None


def local_url(listener: socket.socket, *, tls: bool) -> str:
    """Return the URL at which a local browser reaches the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if tls else 'http'}://{_joined(host, port)}"


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
