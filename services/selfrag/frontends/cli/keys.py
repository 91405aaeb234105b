"""`selfrag keys`."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from selfrag.frontends.cli.shared import client_options, emit, emit_json, show_table, wants_json
from selfrag.frontends.messages import to_json

if TYPE_CHECKING:
    from selfrag.client import Client
    from selfrag.v1.keys_pb2 import ApiKey, GetIdentityResponse

_ROLES = ("ask", "ingest", "review", "admin")
_DAY = 86_400


@click.group()
def keys() -> None:
    """Create, list and revoke API keys."""


@keys.command()
@click.argument("name")
@click.option(
    "--role", "roles", multiple=True, required=True, type=click.Choice(_ROLES), help="What it may do."
)
@click.option("--delegate", is_flag=True, help="Let it speak for any end user and their groups.")
@click.option("--all-tenants", is_flag=True, help="Let it work in every tenant.")
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", help="Let it expire.  [default: never]")
@client_options
def create(client: "Client", name: str, roles: tuple[str, ...], days: int | None, **rights: Any) -> None:
    """Print a new key's secret, which is never shown again. --user and --group are the key's own."""
    from selfrag.v1.keys_pb2 import ApiKey, Role

    key = ApiKey(
        name=name,
        roles=[Role.Value(f"ROLE_{role.upper()}") for role in roles],
        end_user=client.scope.end_user,
        groups=client.scope.groups,
        **rights,
    )
    if days:
        key.expire_time.FromSeconds(int(time.time()) + days * _DAY)
    created = client.scoped(end_user="", groups=()).keys.create(key)
    if wants_json():
        emit_json(created)
    else:
        click.echo(f"Created the key {created.key.id} in the tenant {created.receipt.tenant}.", err=True)
        click.echo(created.secret)


@keys.command("list")
@client_options
def list_keys(client: "Client") -> None:
    """List the tenant's keys, oldest first."""
    found = client.keys.list()
    if wants_json():
        emit_json({"keys": [to_json(key) for key in found]})
    elif found:
        rows = [
            (key.id, key.name, _rights(key), _state(key), key.end_user, ", ".join(key.groups))
            for key in found
        ]
        show_table(("ID", "NAME", "RIGHTS", "STATE", "USER", "GROUPS"), rows)
    else:
        click.echo("No keys. Make one with `selfrag keys create NAME --role ask`.", err=True)


@keys.command()
@click.argument("key_id", metavar="ID")
@client_options
def revoke(client: "Client", key_id: str) -> None:
    """End a key for good. Other gateways stop taking it within SELFRAG_AUTH__CACHE_SECONDS."""
    revoked = client.keys.revoke(key_id)
    emit(revoked, f"revoked {revoked.key.id} ({revoked.key.name})")


@keys.command()
@client_options
def whoami(client: "Client") -> None:
    """Show what the gateway makes of SELFRAG_TOKEN."""
    identity = client.keys.whoami()
    scope = identity.scope
    facts = {
        "caller": scope.caller if identity.authenticated else "anybody, since this gateway asks for no key",
        "tenant": scope.tenant,
        "user": scope.end_user,
        "groups": ", ".join(scope.groups),
        "rights": _rights(identity) or "none",
    }
    emit(identity, "\n".join(f"{name + ':':8}{value}" for name, value in facts.items() if value))


def _rights(holder: "ApiKey | GetIdentityResponse") -> str:
    from selfrag.record.describe import words_for
    from selfrag.v1.keys_pb2 import Role

    named = [words_for(Role, role) for role in holder.roles]
    flags = {"delegate": holder.delegate, "all-tenants": holder.all_tenants}
    return ",".join(named + [name for name, granted in flags.items() if granted])


def _state(key: "ApiKey") -> str:
    if key.HasField("revoke_time"):
        return f"revoked {key.revoke_time.ToDatetime():%Y-%m-%d}"
    if not key.HasField("expire_time"):
        return "active"
    end = key.expire_time.ToDatetime(UTC)
    return f"{'until' if end > datetime.now(UTC) else 'expired'} {end:%Y-%m-%d}"
