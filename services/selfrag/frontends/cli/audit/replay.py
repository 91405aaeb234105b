"""`selfrag audit replay`."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.audit.options import with_request_filter
from selfrag.frontends.cli.options import policy_options
from selfrag.frontends.cli.shared import emit_json, json_option, wants_json

if TYPE_CHECKING:
    from selfrag.client.audit import AuditClient
    from selfrag.v1.audit_pb2 import ReplayResponse
    from selfrag.v1.events_pb2 import RequestFilter
    from selfrag.v1.policy_pb2 import Policy


@click.command()
@policy_options
@json_option
@with_request_filter
def replay(audit: "AuditClient", where: "RequestFilter", policy: "Policy") -> None:
    """Decide recorded questions again with no model, and list the outcomes that would change.

    With no policy each question's own is used, and it fails unless every decision is reproduced.
    """
    from selfrag.v1 import audit_pb2 as pb

    counts = Counter[int]()
    for result in audit.replay(policy, where):
        counts[result.result] += 1
        if wants_json():
            emit_json(result)
        elif result.result in (pb.REPLAY_RESULT_CHANGED, pb.REPLAY_RESULT_UNDECIDED):
            click.echo(_line(result))
    identical = counts[pb.REPLAY_RESULT_IDENTICAL]
    click.echo(
        f"Replayed {counts.total()}: {identical} identical, "
        f"{counts[pb.REPLAY_RESULT_SAME_ANSWER]} the same answer by other decisions, "
        f"{counts[pb.REPLAY_RESULT_CHANGED]} changed, {counts[pb.REPLAY_RESULT_UNDECIDED]} undecided.",
        err=wants_json(),
    )
    given = click.get_current_context().params
    if not (given["preset"] or given["overrides"]) and identical < counts.total():
        raise click.ClickException("the recorded policy did not reproduce every decision")


def _line(result: "ReplayResponse") -> str:
    from selfrag.record.describe import words_for
    from selfrag.v1.trace_pb2 import ActionKind, Outcome

    missing = ", ".join(dict.fromkeys(words_for(ActionKind, action.kind) for action in result.missing))
    then = (
        f"undecided: it needs a {missing} step that was never recorded"
        if missing
        else words_for(Outcome, result.outcome)
    )
    if result.outcome == result.recorded_outcome:
        then += ", with another answer"
    rejected = "".join(
        f"; it rejects {rejection.candidate_id} ({rejection.reason})" for rejection in result.rejections
    )
    return f"{result.request_id}  {words_for(Outcome, result.recorded_outcome)} → {then}{rejected}"
