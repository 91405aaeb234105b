"""Reads the policy fields that a request or a setting overrides, and applies them to a preset."""

from collections.abc import Mapping
from dataclasses import asdict
from enum import Enum
from typing import Any, Literal

from google.protobuf.json_format import ParseDict, ParseError

from selfrag.algorithm import policy as algorithm
from selfrag.algorithm.codec import decode, encode
from selfrag.errors import InvalidInputError
from selfrag.v1.policy_pb2 import Policy

FILE_VERSION = 1
"""A policy in a file has this as its `version`, beside its fields."""


def parse_policy(fields: Mapping[str, Any]) -> Policy:
    """Read fields from a command line or the environment, where every value may be text."""
    policy, fields = Policy(), dict(fields)
    if (version := fields.pop("version", FILE_VERSION)) != FILE_VERSION:
        raise InvalidInputError(f"the policy has version {version!r}, and this selfrag reads {FILE_VERSION}")
    for name, value in fields.items():
        field = Policy.DESCRIPTOR.fields_by_name.get(name)
        if field is None:
            raise InvalidInputError(f"the policy has no field {name!r}; docs/reference/policy.md lists them")
        written = value
        if field.enum_type:
            members = field.enum_type.values[1:]
            choices = {member.name.lower().removeprefix(f"{name}_"): member for member in members}
            chosen = choices.get(str(value).lower().removeprefix(f"{name}_"))
            if chosen is None:
                raise InvalidInputError(
                    f"the policy's {name} cannot be {written!r}; choose from {', '.join(choices)}"
                )
            value = chosen.number
        elif field.type == field.TYPE_BOOL:
            value = {"true": True, "false": False}.get(str(value).lower(), value)
        try:
            ParseDict({name: value}, policy)
        except (ParseError, TypeError):
            raise InvalidInputError(f"the policy's {name} cannot be {written!r}") from None
    return policy


def resolve_policy(
    requested: Policy, server: Policy, *, parallel: bool = False, small: bool = False, drafts: bool = False
) -> Policy:
    """Fill in every field, and check them all.

    A request that names a preset starts from that preset, and any other from the server's policy.
    Early stopping is the default unless the generator writes candidates in `parallel`. Answers are
    extractive by default if it is `small`, and drafted if it `drafts`.
    """
    layers = [requested] if requested.preset else [server, requested]
    base = algorithm.preset(requested.preset or server.preset or "balanced")

    def chosen(field: Literal["extractive", "draft"], default: bool) -> bool:
        return next((getattr(layer, field) for layer in reversed(layers) if layer.HasField(field)), default)

    if chosen("extractive", small):
        base = algorithm.for_small_model(base)
    elif chosen("draft", drafts):
        base = algorithm.for_drafts(base)
    resolved = encode(Policy, base)
    resolved.early_stopping = resolved.early_stopping and not parallel
    for layer in layers:
        resolved.MergeFrom(layer)
    decode(algorithm.Policy, resolved)
    return resolved


def policy_fields(policy: algorithm.Policy) -> dict[str, Any]:
    """Every field, as `parse_policy` reads them."""
    fields = {name: v.name.lower() if isinstance(v, Enum) else v for name, v in asdict(policy).items()}
    return {"version": FILE_VERSION, **fields}
