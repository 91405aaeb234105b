"""`selfrag serve`."""

import click

from selfrag.core.services import SERVICES


@click.command()
@click.argument("services", nargs=-1, type=click.Choice(SERVICES))
@click.option(
    "--listen", metavar="HOST:PORT", help="Where to listen; port 0 picks one.  [default: 127.0.0.1:50051]"
)
def serve(services: tuple[str, ...], listen: str | None) -> None:
    """Run the named services, or all of them, until SIGTERM or Ctrl-C."""
    import asyncio

    from selfrag.app import serve_until_signalled
    from selfrag.runtime.settings import load_settings
    from selfrag.runtime.variables import warn_of_unknown_variables

    warn_of_unknown_variables()
    settings = load_settings(**({"listen": listen} if listen else {}))
    asyncio.run(serve_until_signalled(settings, services or SERVICES))
