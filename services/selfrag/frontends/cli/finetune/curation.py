"""Curating and exporting training data."""

import logging
import os
import signal
import threading
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.finetune.training import NEW_FILE
from selfrag.frontends.cli.shared import connected, emit_json, json_option, printable
from selfrag.runtime.scope import DEFAULT_TENANT

if TYPE_CHECKING:
    from selfrag.client import Client
    from selfrag.runtime.settings import Settings


@click.command()
@click.option("--teacher", metavar="HOST:PORT", help="A gateway with a stronger generator, for repairs.")
@json_option
@connected
def curate(client: "Client", teacher: str | None, as_json: bool) -> None:
    """Catch up with the audit stream once: pick out weak answers, repair them and store the examples."""
    from selfrag.finetune.curation import service
    from selfrag.runtime.settings import load_settings

    settings = load_settings(**({"finetune": {"teacher": teacher}} if teacher else {}))
    counts = service.curate(settings, client, threading.Event())
    if as_json:
        emit_json({"requests": dict(counts)})
    else:
        click.echo(
            f"Requests: {', '.join(f'{n} {kind}' for kind, n in counts.most_common()) or 'nothing new'}."
        )


def serve_finetune(settings: "Settings") -> None:
    """`selfrag serve finetune`. The gateway is SELFRAG_SERVER, or else where `selfrag serve` listens."""
    from selfrag.client import Client
    from selfrag.client.credentials import credentials
    from selfrag.finetune.curation import service
    from selfrag.runtime.telemetry import observed

    stop, address = threading.Event(), os.environ.get("SELFRAG_SERVER") or settings.listen
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with (
        observed(settings, ["finetune"]),
        Client(
            address,
            timeout=settings.timeout_seconds,
            tenant=os.environ.get("SELFRAG_TENANT", ""),
            **credentials(settings),
        ) as client,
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
@click.option("--tenant", envvar="SELFRAG_TENANT", default=DEFAULT_TENANT, metavar="NAME", help="The tenant.")
@json_option
def export(out: Path, form: str, tenant: str, as_json: bool) -> None:
    """Write the curated examples, with a held-out file and a data card beside them."""
    from selfrag.finetune import export as exporting
    from selfrag.runtime.settings import load_settings

    if not out.name:
        raise click.UsageError("--out takes a file's name")
    card = exporting.export(load_settings(), tenant or DEFAULT_TENANT, form, out)
    if as_json:
        emit_json(card)
    else:
        written = " and ".join(f"{file['rows']} rows to {file['name']}" for file in card["files"].values())
        click.echo(printable(f"Wrote {written}, with the card {out.with_suffix('.card.json').name}."))
        if not any(file["rows"] for file in card["files"].values()):
            click.echo("There are no such examples yet. `selfrag finetune curate` gathers them.", err=True)


@click.command()
@click.option("--request", "request_id", default="", metavar="ID", help="Only those trained on this request.")
@click.option("--erased", is_flag=True, help="Only those trained on requests that were since erased.")
@json_option
def models(request_id: str, erased: bool, as_json: bool) -> None:
    """List the checkpoints that were trained here."""
    from selfrag.finetune.lineage import list_models
    from selfrag.runtime.settings import load_settings

    for model in list_models(load_settings(), request_id=request_id, only_erased=erased):
        line = f"{model.time}  {model.identity}  {model.requests} requests  from {model.parent}"
        emit_json(asdict(model)) if as_json else click.echo(printable(line))
