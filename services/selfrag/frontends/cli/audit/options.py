"""The options that the audit commands share."""

from functools import wraps
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.shared import Command, connected, stacked

if TYPE_CHECKING:
    from selfrag.client import Client
    from selfrag.v1.events_pb2 import RequestFilter
    from selfrag.v1.scope_pb2 import Scope

OUTCOMES = ("supported", "partially-supported", "unverified", "abstained", "unsupported")
_NAMES = {"--user": "end_user", "--subject": "subject", "--label": "labels"}

reviewer_option = click.option(
    "--reviewer", envvar="SELFRAG_REVIEWER", default="", metavar="ID", help="Who you are, for the record."
)

time_options = stacked(
    click.option("--from", "--since", "start", metavar="TIME", help="A date, a time, or an age such as 30d."),
    click.option("--to", "end", metavar="TIME", help="Likewise. A date includes that whole day, in UTC."),
)

_filter_options = stacked(
    time_options,
    click.option("--model", default="", metavar="NAME", help="Only answers by this generator."),
    click.option("--outcome", type=click.Choice(OUTCOMES, case_sensitive=False)),
    click.option("--min-support", type=float, metavar="0..1"),
    click.option("--max-support", type=float, metavar="0..1"),
    click.option("--document", default="", metavar="ID", help="Only answers that cited this document."),
    click.option("--document-version", type=click.IntRange(1, 2**31 - 1), metavar="N"),
    click.option("--needs-review", is_flag=True, help="Only the answers in the review queue."),
    click.option("--shadow", is_flag=True, help="Only a candidate's answers, which no caller saw."),
    click.option("--request", "request_id", default="", metavar="ID", help="Only this request."),
)


def with_audit_client(command: Command) -> Command:
    """Call a command with `audit`, the reviewer's client."""

    @wraps(command)
    def run(scope: "Scope", **arguments: Any) -> Any:
        refuse_scope_options()
        return command(**arguments)

    return with_audit_scope(run)


def refuse_scope_options() -> None:
    """Refuse --user, --subject and --label. If ignored, everyone's records would look like one person's."""
    for flag, name in _NAMES.items():
        if click.get_current_context().params[name]:
            raise InvalidInputError(f"{flag} has no effect on this command; --reviewer says who you are")


def with_audit_scope(command: Command) -> Command:
    """Call a command with `audit`, and with the `scope` that the options name.

    Here --user and --subject say whose records are meant, and not who is calling.
    """

    @wraps(command)
    def run(client: "Client", reviewer: str, **arguments: Any) -> Any:
        audit = client.scoped(end_user=reviewer, subject="", labels={}).audit
        return command(audit=audit, scope=client.scope, **arguments)

    return reviewer_option(connected(run))


def with_request_filter(command: Command) -> Command:
    """Add the options that select requests, and call a command with `audit` and the filter `where`."""

    @wraps(command)
    def run(scope: "Scope", start: str | None, end: str | None, outcome: str | None, **arguments: Any) -> Any:
        from selfrag.v1.trace_pb2 import Outcome

        same = ("model", "min_support", "max_support", "document_version", "needs_review", "request_id")
        where = request_filter(
            scope,
            start,
            end,
            shadow=arguments.pop("shadow"),
            document_id=arguments.pop("document"),
            outcome=Outcome.Value(f"OUTCOME_{(outcome or 'unspecified').upper().replace('-', '_')}"),
            **{name: arguments.pop(name) for name in same},
        )
        return command(where=where, **arguments)

    return _filter_options(with_audit_scope(run))


def request_filter(scope: "Scope", start: str | None, end: str | None, **fields: Any) -> "RequestFilter":
    """The filter for the scope's options and `time_options`, with any further fields."""
    from selfrag.frontends.times import parse_time
    from selfrag.v1.events_pb2 import RequestFilter

    refuse_empty_options()
    where = RequestFilter(
        collection=scope.collection,
        end_user=scope.end_user,
        subject=scope.subject,
        labels=scope.labels,
        **fields,
    )
    if start is not None:
        where.from_time.FromDatetime(parse_time(start))
    if end is not None:
        where.to_time.FromDatetime(parse_time(end, end_of_day=True))
    return where


def refuse_empty_options() -> None:
    """Refuse "" as a value. An unset shell variable must not widen one customer's export to everyone."""
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        if (
            context.params.get(name) == ""
            and context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        ):
            shown = option.opts[0] if isinstance(option, click.Option) else option.human_readable_name
            raise InvalidInputError(f"{shown} is empty")
