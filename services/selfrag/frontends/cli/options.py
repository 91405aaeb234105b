"""The options and parameter types that several commands take."""

import json
import math
from functools import wraps
from pathlib import Path
from typing import Any

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.shared import Command, Row, multi_pairs, pairs

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


class Number(click.FloatRange):
    """A number that must be finite. click's own range check accepts "nan"."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


def filter_options(command: Command) -> Command:
    """Add the options that choose documents, and call a command with the filter `where`."""

    @click.option(
        "--filter",
        "metadata",
        multiple=True,
        metavar="KEY=VALUE",
        help="Use only documents with this metadata.",
    )
    @click.option("--as-of", default="", metavar="DATE", help="Use the documents in force on that day.")
    @click.option(
        "--effective", default="", metavar="DATE..DATE", help="Use only those that took effect in that range."
    )
    @wraps(command)
    def run(metadata: tuple[str, ...], as_of: str, effective: str, **arguments: Any) -> Any:
        from selfrag.v1.passage_pb2 import Filter

        earliest, is_range, latest = effective.partition("..")
        where = Filter(
            as_of=as_of,
            effective_from_earliest=earliest,
            effective_from_latest=latest if is_range else earliest,
        )
        for key, values in multi_pairs(metadata, "--filter").items():
            where.conditions.add(key=key, values=values)
        return command(where=where, **arguments)

    return run


def policy_options(command: Command) -> Command:
    """Add --policy and --set to a command, and call it with the `policy` that they describe."""

    @click.option(
        "--policy",
        "preset",
        default="",
        metavar="NAME",
        help="strict, balanced, creative, paper or FILE.json.",
    )
    @click.option(
        "--set", "overrides", multiple=True, metavar="FIELD=VALUE", help="Change one field of the policy."
    )
    @wraps(command)
    def run(preset: str, overrides: tuple[str, ...], **arguments: Any) -> Any:
        from selfrag.algorithm.policy_overrides import parse_policy

        is_file = preset.lower().endswith(".json") or "/" in preset
        fields = _read(Path(preset)) if is_file else {"preset": preset}
        return command(policy=parse_policy(fields | pairs(overrides, "--set")), **arguments)

    return run


def _read(path: Path) -> Row:
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InvalidInputError(f"{path} is not a JSON object of a policy's fields")
    return fields
