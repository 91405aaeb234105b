"""The options that set a request's policy."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from selfrag.cli.shared import Command, pairs

if TYPE_CHECKING:
    from selfrag.v1.policy_pb2 import Policy


def policy_options(command: Command) -> Command:
    preset = click.option(
        "--policy", "preset", default="", metavar="PRESET", help="strict, balanced, creative or paper."
    )
    fields = click.option(
        "--set", "overrides", multiple=True, metavar="FIELD=VALUE", help="Change one field of the policy."
    )
    return preset(fields(command))


def build_policy(preset: str, overrides: Iterable[str]) -> "Policy":
    from selfrag.runtime.policies import parse_policy

    return parse_policy({"preset": preset} | pairs(overrides, "--set"))
