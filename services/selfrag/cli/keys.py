"""`selfrag keys`."""

import click


@click.command("keys")
def keys() -> None:
    """Create, list and revoke API keys."""
