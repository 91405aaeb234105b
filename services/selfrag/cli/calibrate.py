"""`selfrag calibrate`."""

import click


@click.command("calibrate")
def calibrate() -> None:
    """Fit a policy to your own questions."""
