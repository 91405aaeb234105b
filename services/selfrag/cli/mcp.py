"""`selfrag mcp`."""

import click


@click.command("mcp")
def mcp() -> None:
    """Serve ask, search and verify to an MCP client."""
