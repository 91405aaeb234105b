"""Refits the confidence model on a tenant's reviews. It reads the record's numbers, and none of its text."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from selfrag.client import Client
from selfrag.critique.aggregator import DEFAULT_PATH, Aggregator
from selfrag.critique.refitting import Reviewed, held_out_losses, refit
from selfrag.critique.signals import kind_of
from selfrag.evaluation.intervals import bootstrap
from selfrag.finetune.training.files import Row, write_whole
from selfrag.runtime.settings import Settings
from selfrag.v1 import events_pb2 as events
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.audit_pb2 import RequestSummary
from selfrag.v1.gateway_pb2 import RATING_UNHELPFUL

LEAST_REVIEWS = 30
_VERDICTS = (events.REVIEW_VERDICT_APPROVED, events.REVIEW_VERDICT_CORRECTED, events.REVIEW_VERDICT_REJECTED)


def refit_confidence(client: Client, settings: Settings, out: Path) -> Row:
    """Write the refitted model to `out` if it predicts held-out reviews better. Return the figures."""
    present = Aggregator(settings.critique.aggregator or DEFAULT_PATH).coefficients
    summaries = sorted(_summaries(client), key=lambda summary: summary.request_id)
    answers = [answer for summary in summaries if (answer := _reviewed(client, summary))]
    report: Row = {"reviews": len(answers), "approved": sum(a.right for a in answers), "better": False}
    if len(answers) < LEAST_REVIEWS or report["approved"] in (0, len(answers)):
        return report
    before, after = held_out_losses(present, answers)
    change = bootstrap(np.mean, after, before)
    if change.high < 0:
        write_whole(out, refit(present, answers).model_dump_json(indent=1) + "\n")
    return report | {"better": change.high < 0, "log_loss": float(np.mean(before)), "change": asdict(change)}


def _summaries(client: Client) -> Iterator[RequestSummary]:
    for verdict in _VERDICTS:
        where, token = events.RequestFilter(review=verdict), ""
        while True:
            page = client.audit.list_requests(where, page_token=token)
            # A complaint brings wrong answers to review, so counting those would lower every confidence.
            yield from (one for one in page.requests if one.sampled or one.rating != RATING_UNHELPFUL)
            if not (token := page.next_page_token):
                break


def _reviewed(client: Client, summary: RequestSummary) -> Reviewed | None:
    """A review is of the whole answer, so it labels a confidence only where the answer rests on one."""
    logged = client.audit.get_request(summary.request_id, omit_text=True).events
    recorded = [entry.event for entry in logged]
    written = {event.step.candidate.id: event.step for event in recorded}
    released = {e.decision.candidate_id for e in recorded if e.decision.kind == trace.DECISION_KIND_RELEASE}
    judged = [
        (written[step.action.candidate_id], step)
        for step in (event.step for event in recorded)
        if step.HasField("confidence")
    ]
    used = [
        (source, step)
        for source, step in judged
        if released & {c.id for c in (source.candidate, *source.sentences)}
    ]
    if len(used) != 1:
        return None
    [(source, step)] = used
    return Reviewed(kind_of(source), dict(step.signals), summary.review == events.REVIEW_VERDICT_APPROVED)
