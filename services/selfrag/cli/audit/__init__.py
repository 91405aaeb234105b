"""`selfrag audit`."""

import click

from selfrag.cli.audit.erasure import erase, holds
from selfrag.cli.audit.export import export
from selfrag.cli.audit.keys import keys
from selfrag.cli.audit.reading import list_requests, review, show, status, tail
from selfrag.cli.audit.replay import replay
from selfrag.cli.audit.verify import verify


@click.group(commands=[erase, export, holds, keys, list_requests, replay, review, show, status, tail, verify])
def audit() -> None:
    """Search, prove, replay and erase the record of every decision."""
