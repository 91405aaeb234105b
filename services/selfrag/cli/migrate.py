"""`selfrag migrate`."""

import click


@click.command("migrate")
def migrate() -> None:
    """Bring the database's tables up to date."""
