"""The options that set a request's policy."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.shared import Command, Row, pairs

if TYPE_CHECKING:
    from selfrag.v1.policy_pb2 import Policy


def policy_options(command: Command) -> Command:
    preset = click.option(
        "--policy",
        "preset",
        default="",
        metavar="NAME",
        help="strict, balanced, creative, paper or FILE.json.",
    )
    fields = click.option(
        "--set", "overrides", multiple=True, metavar="FIELD=VALUE", help="Change one field of the policy."
    )
    return preset(fields(command))


def build_policy(preset: str, overrides: Iterable[str]) -> "Policy":
    from selfrag.algorithm.policy_overrides import parse_policy

    fields = _read(Path(preset)) if preset.lower().endswith(".json") or "/" in preset else {"preset": preset}
    return parse_policy(fields | pairs(overrides, "--set"))


def _read(path: Path) -> Row:
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InvalidInputError(f"{path} is not a JSON object of a policy's fields")
    return fields
