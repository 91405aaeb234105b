"""Curating and exporting training data."""

import logging
import os
import signal
import threading
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.options import NEW_FILE
from selfrag.frontends.cli.shared import (
    client_options,
    emit,
    json_option,
    open_client,
    read_settings,
    tenant_options,
    wants_json,
)
from selfrag.runtime.scope import DEFAULT_TENANT

if TYPE_CHECKING:
    from selfrag.client import Client
    from selfrag.runtime.settings import Settings


@click.command()
@click.option("--teacher", metavar="HOST:PORT", help="A gateway with a stronger generator, for repairs.")
@client_options
def curate(client: "Client", teacher: str | None) -> None:
    """Catch up with the audit stream once: pick out weak answers, repair them and store the examples."""
    from selfrag.finetune.curation import service

    settings = read_settings({"finetune": {"teacher": teacher}} if teacher else {})
    counts = service.curate(settings, client, threading.Event())
    found = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    emit({"requests": dict(counts)}, f"Requests: {found or 'nothing new'}.")


def curated_tenant(server: str | None, tenant: str) -> str:
    """Return the tenant whose examples a command may read. With a server or a key, the gateway decides."""
    from selfrag.finetune.export import require_access

    settings = read_settings()
    if not (server or settings.token):
        return tenant or DEFAULT_TENANT
    with open_client(server, {"tenant": tenant}) as client:
        return require_access(settings, client, remote=bool(server))


def serve_finetune(settings: "Settings") -> None:
    """`selfrag serve finetune`. The gateway is SELFRAG_SERVER, or else where `selfrag serve` listens."""
    from selfrag.client import Client
    from selfrag.client.credentials import credentials
    from selfrag.finetune.curation import service
    from selfrag.runtime.telemetry import observed

    stop, address = threading.Event(), os.environ.get("SELFRAG_SERVER") or settings.listen
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    tenant = os.environ.get("SELFRAG_TENANT", "")
    with (
        observed(settings, ["finetune"]),
        Client(address, timeout=settings.timeout_seconds, tenant=tenant, **credentials(settings)) as client,
    ):
        logging.getLogger(__name__).info("Serving finetune through %s", address)
        service.serve(settings, client, stop)


@click.command()
@click.option("--out", required=True, type=NEW_FILE, help="The training file.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["self-rag", "preference", "critic"]),
    default="self-rag",
    show_default=True,
)
@tenant_options
@json_option
def export(out: Path, form: str, server: str | None, tenant: str) -> None:
    """Write the curated examples, with a held-out file and a data card beside them."""
    from selfrag.finetune import export as exporting

    if not out.name:
        raise click.UsageError("--out takes a file's name")
    card = exporting.export(read_settings(), curated_tenant(server, tenant), form, out)
    written = " and ".join(f"{file['rows']} rows to {file['name']}" for file in card["files"].values())
    emit(card, f"Wrote {written}, with the card {out.with_suffix('.card.json').name}.")
    if not (wants_json() or any(file["rows"] for file in card["files"].values())):
        click.echo("There are no such examples yet. `selfrag finetune curate` gathers them.", err=True)


@click.command()
@click.option("--request", "request_id", default="", metavar="ID", help="Only those trained on this request.")
@click.option("--erased", is_flag=True, help="Only those trained on requests that were since erased.")
@tenant_options
@json_option
def models(request_id: str, erased: bool, server: str | None, tenant: str) -> None:
    """List the checkpoints that were trained here."""
    from selfrag.finetune.lineage import list_models

    if request_id or erased:  # The answer depends on what was curated here.
        curated_tenant(server, tenant)
    for model in list_models(read_settings(), request_id=request_id, only_erased=erased):
        line = f"{model.time}  {model.identity}  {model.requests} requests  from {model.parent}"
        emit(asdict(model), line)
