"""`selfrag audit`."""

import click

from selfrag.frontends.cli.audit.erasure import erase, holds
from selfrag.frontends.cli.audit.export import export
from selfrag.frontends.cli.audit.keys import keys
from selfrag.frontends.cli.audit.reading import list_requests, review, show, status, tail
from selfrag.frontends.cli.audit.replay import replay
from selfrag.frontends.cli.audit.verify import verify


@click.group(commands=[erase, export, holds, keys, list_requests, replay, review, show, status, tail, verify])
def audit() -> None:
    """Search, prove, replay and erase the record of every decision."""
