"""`selfrag mcp`."""

from functools import partial
from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.options import filter_options, policy_options
from selfrag.frontends.cli.shared import connected

if TYPE_CHECKING:
    from selfrag.client import Client, Where
    from selfrag.v1.policy_pb2 import Policy


@click.command("mcp")
@policy_options
@filter_options
@partial(connected, shared=True)
def mcp(client: "Client", policy: "Policy", where: "Where") -> None:
    """Serve ask, search and verify to an MCP client, over standard input and output."""
    from selfrag.algorithm.policy_overrides import resolve_policy
    from selfrag.frontends.mcp import mcp_server
    from selfrag.v1.policy_pb2 import Policy

    if click.get_current_context().params["preset"]:
        # Check the policy now, so that the operator sees a mistake once, and not the model on every call.
        resolve_policy(policy, Policy())
    mcp_server(client, policy, where).run("stdio")
