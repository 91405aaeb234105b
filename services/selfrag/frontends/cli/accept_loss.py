"""`selfrag accept-loss`."""

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.audit.options import reviewer_option
from selfrag.frontends.cli.shared import read_settings

_NEXT_STEPS = {
    "audit": "Place the lost legal holds again, and make or revoke the API keys again.",
    "documents": "Run `selfrag documents reindex --all` for each tenant, and ingest what is lost again.",
}


@click.command("accept-loss")
@click.option("--reason", required=True, metavar="TEXT", help="What happened, for the record.")
@reviewer_option
def accept_loss(reason: str, reviewer: str) -> None:
    """Go on without what a database has lost, and put that on every tenant's record.

    Stop the services first. This opens the stores itself, so it needs the settings of audit and retrieval.
    """
    from selfrag.app import recovery

    if not reason.strip():
        raise InvalidInputError("--reason is empty")
    for loss in recovery.accept_loss(read_settings(warn=True), reason, reviewer):
        click.echo(f"Recorded that the {loss.store} database {loss.fault}. {_NEXT_STEPS[loss.store]}")
