"""Reading the record, and reviewing an answer."""

from typing import TYPE_CHECKING

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.audit.options import with_audit_client, with_request_filter
from selfrag.frontends.cli.shared import emit, emit_json, json_option, printable, wants_json

if TYPE_CHECKING:
    from google.protobuf.timestamp_pb2 import Timestamp

    from selfrag.client.audit import AuditClient
    from selfrag.v1.audit_pb2 import LoggedEvent, RequestSummary
    from selfrag.v1.events_pb2 import RequestFilter

_VERDICTS = {"approve": "APPROVED", "correct": "CORRECTED", "reject": "REJECTED", "withdraw": "WITHDRAWN"}


@click.command("list")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@click.option(
    "--method", default="", metavar="RPC", help="Only calls of this kind, such as Answer or Verify."
)
@json_option
@with_request_filter
def list_requests(audit: "AuditClient", where: "RequestFilter", limit: int, method: str) -> None:
    """List recorded requests, newest first."""
    where.method, token = _recorded_method(method) if method else "", ""
    while limit:
        page = audit.list_requests(where, page_size=min(limit, 200), page_token=token)
        if not (page.requests or token or page.next_page_token):
            click.echo("No request matches.", err=True)
        if page.withheld and not token:
            click.echo("Some requests are withheld, because your groups may not read them.", err=True)
        for summary in page.requests:
            emit(summary, _summary_line(summary))
        token = page.next_page_token
        limit = limit - len(page.requests) if token else 0


@click.command()
@click.argument("request_id")
@json_option
@with_audit_client
def show(audit: "AuditClient", request_id: str) -> None:
    """Show one request: its answer, its tree of decisions, and what was said of it."""
    from selfrag.frontends.cli.render import show_answer, show_verification
    from selfrag.record.describe import words_for
    from selfrag.record.events import trace_of
    from selfrag.v1.scope_pb2 import Purpose

    found = audit.get_request(request_id)
    if wants_json():
        emit_json(found)
        return
    summary, scope = found.summary, found.summary.scope
    labels = [f"{key}={value}" for key, value in sorted(scope.labels.items())]
    erased = " (its text was erased)" if summary.erased else ""
    facts = {
        "Time": _time(summary.time),
        "Call": f"{summary.method} on {scope.collection}{erased}",
        "User": scope.end_user,
        "Subject": scope.subject,
        "Labels": " ".join(labels),
        "Model": summary.model,
        "Purpose": words_for(Purpose, scope.purpose),
        "Question": summary.question,
    }
    for name, value in facts.items():
        if value:
            click.echo(f"{name:<9} {_one_line(value)}")
    answered = summary.method == "Answer" and summary.outcome
    for logged in found.events:
        result, kind = logged.event.result, logged.event.WhichOneof("payload")
        if result.HasField("answer"):
            result.answer.trace.extend(trace_of(logged.event for logged in found.events))
            click.echo()
            show_answer(result.answer)
            click.echo()
        elif result.HasField("verification"):
            show_verification(result.verification)
        elif kind != "request" and not (answered and kind in ("step", "decision")):
            click.echo(_event_line(logged))


@click.command()
@click.option("-n", "--last", type=click.IntRange(0, 10_000), default=20, show_default=True)
@click.option("-f", "--follow", is_flag=True, help="Keep printing new events until Ctrl-C.")
@json_option
@with_audit_client
def tail(audit: "AuditClient", last: int, follow: bool) -> None:
    """Print the latest events."""
    for logged in audit.tail(last, follow=follow):
        emit(logged, _event_line(logged))


@click.command()
@click.argument("request_id")
@click.argument("verdict", type=click.Choice(list(_VERDICTS)))
@click.argument("correction", default="")
@click.option("--note", default="", metavar="TEXT", help="For other reviewers. No caller sees it.")
@click.option("--this-request-only", is_flag=True, help="Change no later answer, as for one customer's case.")
@json_option
@with_audit_client
def review(
    audit: "AuditClient", request_id: str, verdict: str, correction: str, note: str, this_request_only: bool
) -> None:
    """Approve, reject or correct an answer, or withdraw the verdict.

    A correction is served to whoever asks the same question, and a rejected answer is not repeated.
    """
    from selfrag.v1.events_pb2 import Review, ReviewVerdict

    judged = Review(
        verdict=ReviewVerdict.Value(f"REVIEW_VERDICT_{_VERDICTS[verdict]}"),
        correction=correction,
        note=note,
        this_request_only=this_request_only,
    )
    receipt = audit.review(request_id, judged)
    emit(receipt, f"Recorded as event {receipt.sequence}.")


@click.command()
@json_option
@with_audit_client
def status(audit: "AuditClient") -> None:
    """Show the chain's head, and how far Kafka is behind it."""
    found = audit.status()
    head = found.head
    signed = f"{head.hash}, signed {head.time} by the key {head.key_id}"
    unsent = f"{head.sequence - found.published_sequence} events to send"
    facts = {
        "Events": str(head.sequence),
        "Head": signed if head.sequence else "",
        "Kafka": unsent if found.HasField("published_sequence") else "none",
        "Retention": f"{found.retention_days} days" if found.retention_days else "for ever",
        "Holds": str(found.holds),
    }
    emit(found, "\n".join(f"{name:<11}{value}" for name, value in facts.items() if value))


def _recorded_method(name: str) -> str:
    """Return the RPC's recorded name. A misspelt one is refused, since it would silently match nothing."""
    from selfrag.v1 import conversations_pb2, documents_pb2, gateway_pb2

    methods = {
        method.name.lower(): method.name
        for module in (gateway_pb2, documents_pb2, conversations_pb2)
        for service in module.DESCRIPTOR.services_by_name.values()
        for method in service.methods
    } | {"streamanswer": "Answer"}
    if name.lower() not in methods:
        raise InvalidInputError(f"--method takes an RPC, such as Answer, Verify or Search, not {name[:80]!r}")
    return methods[name.lower()]


def _summary_line(summary: "RequestSummary") -> str:
    from selfrag.record.describe import words_for
    from selfrag.v1.trace_pb2 import Outcome

    outcome = "quoted" if summary.quoted else words_for(Outcome, summary.outcome)
    state, score = summary.error_code or outcome or summary.method, "-"
    if summary.HasField("confidence"):
        score = f"confidence {summary.confidence:.2f}"
    elif summary.HasField("support") and not summary.quoted:
        score = f"support {summary.support:.2f}"
    words = "(erased)" if summary.erased else _one_line(summary.question)[:80]
    return f"{_time(summary.time)}  {summary.request_id}  {state:<19} {score:<15}  {words}".rstrip()


def _event_line(logged: "LoggedEvent") -> str:
    from selfrag.record.describe import event_detail, event_kind

    event = logged.event
    detail = _one_line(event_detail(event))[:160] + (" (erased)" if logged.erased else "")
    place = f"{logged.sequence:>7}  {_time(event.time)}  {event.request_id:<32}"
    return f"{place}  {event_kind(event):<9} {detail}"


def _time(stamp: "Timestamp") -> str:
    return f"{stamp.ToDatetime():%Y-%m-%d %H:%M:%S}Z"


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
