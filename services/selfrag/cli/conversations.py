"""`selfrag conversations`."""

import click


@click.command("conversations")
def conversations() -> None:
    """List, show and delete conversations."""
