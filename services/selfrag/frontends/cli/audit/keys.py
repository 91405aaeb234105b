"""`selfrag audit keys`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.audit.options import with_audit_client

if TYPE_CHECKING:
    from selfrag.client.audit import AuditClient

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group()
def keys() -> None:
    """The keys that sign receipts and encrypt text."""


@keys.command()
@with_audit_client
def public(audit: "AuditClient") -> None:
    """Print the public keys, which are all that a verifier needs."""
    click.echo(audit.status().public_keys, nl=False)


@keys.command()
@click.argument("file", type=_FILE)
def create(file: Path) -> None:
    """Write a new key file, for SELFRAG_AUDIT__KEYS_FILE."""
    from selfrag.runtime.key_file import KeyFile

    KeyFile(file).create()
    click.echo(f"Wrote {file}. Keep it secret and back it up: without it the record's text cannot be read.")


@keys.command()
@click.argument("file", type=_FILE, required=False)
def rotate(file: Path | None) -> None:
    """Add new keys to FILE, or to this deployment's key file. The old ones stay, for reading."""
    from selfrag.runtime.key_file import KeyFile
    from selfrag.runtime.settings import load_settings

    key_file = KeyFile(file) if file else KeyFile.of(load_settings())
    key_file.rotate()
    click.echo(f"The key {key_file.keys().current} signs from now on. Give verifiers the new public keys.")
