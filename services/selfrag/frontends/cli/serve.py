"""`selfrag serve`."""

import signal
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

import click

from selfrag.app import SERVICES
from selfrag.frontends.cli.finetune.curation import serve_finetune
from selfrag.frontends.cli.shared import exit_now, read_settings

if TYPE_CHECKING:
    from selfrag.runtime.settings import Settings


@click.command()
@click.argument("services", nargs=-1, type=click.Choice([*SERVICES, "finetune"]))
@click.option(
    "--listen", metavar="HOST:PORT", help="Where to listen; port 0 picks one.  [default: 127.0.0.1:50051]"
)
@click.option(
    "--console",
    metavar="HOST:PORT",
    help="Where to serve the web console.  [default: 127.0.0.1:8051, or a free port with another --listen]",
)
@click.option("--no-console", is_flag=True, help="Serve no web console.")
def serve(services: tuple[str, ...], listen: str | None, console: str | None, no_console: bool) -> None:
    """Run the named services, or all of them, until SIGTERM or Ctrl-C. The gateway brings the web console."""
    if console is not None and no_console:
        raise click.UsageError("choose --console or --no-console")
    if console is not None and services and "gateway" not in services:
        raise click.UsageError("the console is served beside the gateway, so --console needs that service")
    if "finetune" in services and len(services) > 1:
        raise click.UsageError("finetune is a client of the gateway, and runs in a process of its own")

    # Exit at once until the server installs its own handler. A container's PID 1 would ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: exit_now(0))

    import asyncio

    from selfrag.app.serving import serve_until_signalled

    overrides: dict[str, object] = {"listen": listen} if listen else {}
    if console is not None:
        overrides["console"] = {"enabled": True, "listen": console}
    elif no_console:
        overrides["console"] = {"enabled": False}
    settings = read_settings(overrides, warn=True)
    if "finetune" in services:
        serve_finetune(settings)
    elif not asyncio.run(serve_until_signalled(settings, services or SERVICES, _serve_http)):
        exit_now(0)


def _serve_http(settings: "Settings", gateway: str) -> AbstractAsyncContextManager[str]:
    from selfrag.frontends.server import serve_http  # Only a gateway's process needs the web libraries.

    return serve_http(settings, gateway)
