"""`selfrag eval`."""

import click


@click.command("eval")
def evaluate() -> None:
    """Score your own questions beside plain RAG."""
