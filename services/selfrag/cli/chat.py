"""`selfrag chat`."""

import click


@click.command("chat")
def chat() -> None:
    """Hold a conversation in the terminal."""
