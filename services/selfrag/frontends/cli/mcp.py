"""`selfrag mcp`."""

from functools import partial
from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.policy import build_policy, policy_options
from selfrag.frontends.cli.shared import connected, filter_option

if TYPE_CHECKING:
    from selfrag.client import Client, Where


@click.command("mcp")
@policy_options
@filter_option
@partial(connected, shared=True)
def mcp(client: "Client", preset: str, overrides: tuple[str, ...], where: "Where") -> None:
    """Serve ask, search and verify to an MCP client, over standard input and output."""
    from selfrag.algorithm.policy_overrides import resolve_policy
    from selfrag.frontends.mcp import mcp_server
    from selfrag.v1.policy_pb2 import Policy

    policy = build_policy(preset, overrides)
    if preset:
        # Check the policy now, so that the operator sees a mistake once, and not the model on every call.
        resolve_policy(policy, Policy())
    mcp_server(client, policy, where).run("stdio")
