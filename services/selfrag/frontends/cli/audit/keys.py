"""`selfrag audit keys`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.audit.options import with_audit_client
from selfrag.frontends.cli.options import NEW_FILE
from selfrag.frontends.cli.shared import read_settings

if TYPE_CHECKING:
    from selfrag.client.audit import AuditClient


@click.group()
def keys() -> None:
    """The keys that sign receipts and encrypt text."""


@keys.command()
@with_audit_client
def public(audit: "AuditClient") -> None:
    """Print the public keys, which are all that a verifier needs."""
    click.echo(audit.status().public_keys, nl=False)


@keys.command()
@click.argument("file", type=NEW_FILE)
def create(file: Path) -> None:
    """Write a new key file, for SELFRAG_AUDIT__KEYS_FILE."""
    from selfrag.runtime.key_file import KeyFile

    KeyFile(file).create()
    click.echo(f"Wrote {file}. Keep it secret and back it up: without it the record's text cannot be read.")


@keys.command()
@click.argument("file", type=NEW_FILE, required=False)
def rotate(file: Path | None) -> None:
    """Add new keys to FILE, or to this deployment's key file. The old ones stay, for reading."""
    from selfrag.runtime.key_file import KeyFile

    key_file = KeyFile(file) if file else KeyFile.of(read_settings())
    key_file.rotate()
    click.echo(f"The key {key_file.keys().current} signs from now on. Give verifiers the new public keys.")
