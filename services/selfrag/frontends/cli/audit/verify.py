"""`selfrag audit verify`."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.audit.options import refuse_empty_options, refuse_scope_options, reviewer_option
from selfrag.frontends.cli.shared import connectable, counted, emit, json_option, read_settings
from selfrag.runtime.scope import DEFAULT_TENANT

if TYPE_CHECKING:
    from selfrag.client import Client
    from selfrag.record.chain import Json
    from selfrag.record.proof import ExportProof, Proof
    from selfrag.record.signatures import PublicKeys


@click.command()
@click.argument("file", required=False)
@click.option("--kafka", is_flag=True, help="Check the topic that SELFRAG_KAFKA__ settings name.")
@click.option("--key", metavar="FILE", help="Trust these public keys (PEM), and not the deployment's.")
@click.option("--receipt", "receipts", multiple=True, metavar="FILE", help="Answers or receipts, as JSON.")
@json_option
@reviewer_option
@connectable
def verify(
    connect: Callable[[], "Client"],
    reviewer: str,
    file: str | None,
    kafka: bool,
    key: str | None,
    receipts: tuple[str, ...],
) -> None:
    """Prove that the log, an export of it (FILE) or its Kafka topic is intact.

    With --key, an export or a topic is checked with no server and no data folder. Only a receipt that
    was kept outside the log can prove that the log's end is whole.
    """
    from selfrag.record.losses import noting_losses
    from selfrag.record.proof import verify_export
    from selfrag.record.signatures import from_pem

    refuse_scope_options()
    refuse_empty_options()
    if kafka and file:
        raise InvalidInputError("give FILE or --kafka, not both")
    saved_receipts = [receipt for path in receipts for receipt in read_receipts(path)]
    keys = read_keys(key) if key else from_pem(connect().audit.status().public_keys)
    if kafka:
        _verify_topic(keys, saved_receipts)
    else:
        lines = _export_lines(file) if file else connect().scoped(end_user=reviewer).audit.export()
        losses: list[str] = []
        proof = verify_export(noting_losses(lines, losses), keys, saved_receipts)
        show_proof(proof, *_contents(proof), losses=losses)


def _contents(proof: "ExportProof") -> Iterator[str]:
    """Say what an export leaves out, so that "intact" is not read as "complete"."""
    if proof.whole:
        return
    if proof.requests is None:
        yield "It is only a part of the log, and does not state its filter."
    elif proof.filter:
        yield f"It holds {counted(proof.requests, 'request')}, by the filter {json.dumps(proof.filter)}."
    if proof.withheld:
        yield "Some requests were withheld, because the reviewer's groups may not read them."


def _verify_topic(keys: "PublicKeys", receipts: list["Json"]) -> None:
    from selfrag.client.topic_proof import verify_topic

    tenant = click.get_current_context().params["tenant"] or DEFAULT_TENANT
    proof = verify_topic(read_settings().kafka, tenant, keys, receipts)
    notes = [f"{proof.unsigned} events follow the last checkpoint, and are not proved."]
    if proof.first_sequence > 1:
        notes.append(
            f"The broker has expired part of the topic. Events before {proof.first_sequence} are not proved; "
            f"{proof.stranded} of them remain."
        )
    if proof.duplicates or proof.unreadable:
        notes.append(f"Skipped {proof.duplicates} duplicates and {proof.unreadable} unreadable messages.")
    show_proof(proof, *notes)


def show_proof(proof: "Proof", *notes: str, losses: Sequence[str] = ()) -> None:
    events = proof.last_sequence - proof.first_sequence + 1
    summary = (
        f"Intact: events {proof.first_sequence} to {proof.last_sequence} of the tenant {proof.tenant}, "
        f"signed {proof.signed_time}.\n"
        f"Checked {counted(events, 'header')}, {proof.bodies} with a body and {proof.texts} with text, "
        f"and {counted(proof.receipts, 'receipt')}."
    )
    fields = {"intact": True} | asdict(proof) | ({"losses": losses} if losses else {})
    emit(fields, "\n".join([summary, *losses, *notes]))


def read_keys(path: str) -> "PublicKeys":
    from selfrag.record.signatures import from_pem

    text = "".join(_lines(path))
    try:
        return from_pem(text)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None


def read_receipts(path: str) -> Iterator["Json"]:
    """Read answers or bare receipts: one JSON object, or several, as the CLI or grpcurl prints them."""
    from google.protobuf.json_format import ParseDict, ParseError

    from selfrag.v1.receipt_pb2 import Receipt

    text, at = "".join(_lines(path)).strip(), 0
    try:
        while True:
            found, end = json.JSONDecoder().raw_decode(text, at)
            found = found.get("answer", found)
            receipt = ParseDict(found.get("receipt") or found.get("head") or found, Receipt())
            yield {field.name: getattr(receipt, field.name) for field in receipt.DESCRIPTOR.fields}
            at = next((index for index in range(end, len(text)) if not text[index].isspace()), 0)
            if not at:
                return
    except (AttributeError, ParseError, RecursionError, ValueError):
        raise InvalidInputError(f"{path} holds something other than answers or receipts in JSON") from None


def _export_lines(path: str) -> Iterator[str]:
    """Refuse an empty file or a CSV export, which would otherwise be reported as an edited log."""
    lines = _lines(path)
    first = next(lines, "")
    if not first:
        raise InvalidInputError(f"{path} is empty")
    if first.lstrip('"').startswith("sequence"):
        raise InvalidInputError(f"{path} is a CSV export, which cannot be verified; export it as JSON Lines")
    yield first
    yield from lines


def _lines(path: str) -> Iterator[str]:
    from selfrag.text.encoding import UNICODE, open_text

    try:
        with ExitStack() as stack:
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            # A damaged byte must spoil only its own event, so no legacy encoding is considered.
            yield from open_text(stream, errors="replace", encodings=UNICODE)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None
