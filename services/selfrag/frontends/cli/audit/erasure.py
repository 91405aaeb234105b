"""`selfrag audit erase` and `selfrag audit holds`."""

from typing import TYPE_CHECKING, Any

import click

from selfrag.frontends.cli.audit.options import with_audit_client, with_audit_scope
from selfrag.frontends.cli.shared import counted, emit, json_option, stacked

if TYPE_CHECKING:
    from selfrag.client.audit import AuditClient
    from selfrag.v1.events_pb2 import Target
    from selfrag.v1.scope_pb2 import Scope


_target_options = stacked(
    click.option("--request", "request_id", default="", metavar="ID", help="This request."),
    click.option("--document", "document_id", default="", metavar="ID", help="This document."),
)


def _target(scope: "Scope", **others: Any) -> "Target":
    from selfrag.v1.events_pb2 import Target

    given = others | {"end_user": scope.end_user, "subject": scope.subject}
    named: dict[str, Any] = {kind: value for kind, value in given.items() if value}
    if len(named) != 1 or scope.labels:
        raise click.UsageError("give exactly one of --request, --user, --subject and --document")
    return Target(**named)


@click.command()
@_target_options
@click.option("--reason", default="", metavar="TEXT", help="Kept for good, so name nobody in it.")
@click.option("--dry-run", is_flag=True, help="Count what would be erased.")
@json_option
@with_audit_scope
def erase(audit: "AuditClient", scope: "Scope", reason: str, dry_run: bool, **target: str) -> None:
    """Erase, for good, the text of a --request, --user, --subject or --document. The chain still verifies."""
    done = audit.erase(_target(scope, **target), reason, dry_run=dry_run)
    versions = f", and {counted(done.document_versions, 'stored version')}" if target["document_id"] else ""
    turns = f", and {counted(done.turns, 'turn')} of conversations" if done.turns else ""
    verb = "Would erase" if dry_run else "Erased"
    events, requests = counted(done.events, "event"), counted(done.requests, "request")
    emit(done, f"{verb} the text of {events} in {requests}{versions}{turns}.")


@click.group()
def holds() -> None:
    """Legal holds, which block erasure and retention."""


@holds.command()
@_target_options
@click.option("--everything", is_flag=True, help="The whole tenant.")
@click.option("--reason", required=True, metavar="TEXT")
@json_option
@with_audit_scope
def place(audit: "AuditClient", scope: "Scope", reason: str, **target: Any) -> None:
    """Hold a --request, --user, --subject or --document, with the requests that are yet to come."""
    hold = audit.place_hold(_target(scope, **target), reason)
    emit(hold, f"Placed the hold {hold.id}.")


@holds.command()
@click.argument("hold_id")
@click.option("--reason", default="", metavar="TEXT")
@json_option
@with_audit_client
def release(audit: "AuditClient", hold_id: str, reason: str) -> None:
    """Release a hold."""
    receipt = audit.release_hold(hold_id, reason)
    emit(receipt, f"Released the hold {hold_id}.")


@holds.command("list")
@json_option
@with_audit_client
def list_holds(audit: "AuditClient") -> None:
    """List the holds that stand."""
    for hold in audit.list_holds():
        kind = hold.target.WhichOneof("target") or "everything"
        name = "" if kind == "everything" else f" {getattr(hold.target, kind)}"
        emit(hold, f"{hold.id}  {kind}{name}: {hold.reason}")
