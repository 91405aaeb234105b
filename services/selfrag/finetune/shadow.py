"""Compares a candidate's shadow answers with the live ones. It measures agreement, and not correctness."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from selfrag.client.audit import AuditClient
from selfrag.errors import CancelledError
from selfrag.evaluation import intervals
from selfrag.evaluation.grading import mentions
from selfrag.record.describe import words_for
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.audit_pb2 import RequestSummary
from selfrag.v1.events_pb2 import RequestFilter, ReviewVerdict
from selfrag.v1.gateway_pb2 import Rating

Report = dict[str, Any]
Value = Callable[[RequestSummary], float | None]

NOTICE = (
    "This measures agreement, and not correctness: two models can agree and both be wrong. "
    "Read the pairs that differ, and use `selfrag finetune gate` on questions with known answers."
)
# The kinds of difference, with those that most need reading first.
DIFFERENCES = ("different_words", "only_live_abstained", "only_candidate_abstained", "one_contains_the_other")
AGREEMENTS = ("same_words", "both_abstained")
_OPINIONS = ("approved", "corrected", "rejected", "helpful", "unhelpful")
_OUTCOMES = {
    "supported": trace.OUTCOME_SUPPORTED,
    "partially_supported": trace.OUTCOME_PARTIALLY_SUPPORTED,
    "unsupported": trace.OUTCOME_UNSUPPORTED,
    "unverified": trace.OUTCOME_UNVERIFIED,
    "abstained": trace.OUTCOME_ABSTAINED,
}
_PAGE_SIZE = 200
# A bootstrap of fewer pairs gives an interval that is far too narrow.
_BOOTSTRAP_PAIRS = 10


def report(audit: AuditClient, where: RequestFilter, limit: int) -> Report:
    """Compare the newest `limit` shadow requests that `where` selects, for each pair of models."""
    withheld, total = False, 0

    def listed() -> Iterator[RequestSummary]:
        nonlocal withheld, total
        token = None
        while token != "":
            page = audit.list_requests(where, page_size=min(limit, _PAGE_SIZE), page_token=token or "")
            withheld, total, token = page.withheld, page.total, page.next_page_token
            yield from page.requests

    left_out = Counter(dict.fromkeys(("cancelled", "candidate_unavailable", "erased_or_damaged"), 0))
    groups: dict[tuple[str, str], list[RequestSummary]] = defaultdict(list)
    for shadow in islice(listed(), limit):
        if reason := _reason_to_leave_out(shadow):
            left_out[reason] += 1
        else:
            groups[shadow.model, shadow.live.model].append(shadow)
    left_out["beyond_limit"] = max(0, total - limit)
    return {
        "version": 1,
        "notice": NOTICE,
        "confidence": intervals.CONFIDENCE,
        "comparisons": [
            {"candidate": candidate, "live": live, **compare(shadows)}
            for (candidate, live), shadows in groups.items()
        ],
        "left_out": dict(left_out),
        "withheld": withheld,
    }


def compare(shadows: Sequence[RequestSummary]) -> Report:
    """A request that the candidate failed counts in `failed`, and in nothing else."""
    answered = [shadow for shadow in shadows if not shadow.error_code]
    by_kind: dict[str, list[RequestSummary]] = {kind: [] for kind in (*DIFFERENCES, *AGREEMENTS)}
    for shadow in answered:
        by_kind[_kind(shadow.live, shadow)].append(shadow)
    agreeing = [shadow for kind in AGREEMENTS for shadow in by_kind[kind]]
    differing = [(kind, shadow) for kind in DIFFERENCES for shadow in by_kind[kind]]
    differs = [1.0] * len(differing) + [0.0] * len(agreeing)
    return {
        "pairs": len(shadows),
        "measures": {
            "failed": _paired(shadows, lambda one: bool(one.error_code)),
            **{
                name: _paired(answered, partial(_has_outcome, outcome)) for name, outcome in _OUTCOMES.items()
            },
            "mean_confidence": _paired(answered, _confidence, np.mean),
            "median_seconds": _paired(answered, lambda one: one.seconds, np.median),
            "p95_seconds": _paired(answered, lambda one: one.seconds, partial(np.percentile, q=95)),
        },
        "differ": asdict(intervals.proportion(differs)) if differs else None,
        "kinds": {kind: len(found) for kind, found in by_kind.items()},
        "opinions_of_live_answers": {
            "agree": _opinions(agreeing),
            "differ": _opinions([shadow for _, shadow in differing]),
        },
        "differing_pairs": [
            {
                "live": shadow.live.request_id,
                "shadow": shadow.request_id,
                "kind": kind,
                "review": words_for(ReviewVerdict, shadow.live.review),
            }
            for kind, shadow in differing
        ],
    }


def _reason_to_leave_out(shadow: RequestSummary) -> str:
    if not shadow.HasField("live") or any(one.erased or one.damaged for one in (shadow, shadow.live)):
        return "erased_or_damaged"
    if shadow.error_code == CancelledError.code:
        return "cancelled"
    # A generation service that never replied has not named its model.
    return "" if shadow.model else "candidate_unavailable"


def _kind(live: RequestSummary, shadow: RequestSummary) -> str:
    match live.outcome == trace.OUTCOME_ABSTAINED, shadow.outcome == trace.OUTCOME_ABSTAINED:
        case True, True:
            return "both_abstained"
        case True, False:
            return "only_live_abstained"
        case False, True:
            return "only_candidate_abstained"
    if _folded(live.answer) == _folded(shadow.answer):
        return "same_words"
    contained = mentions(live.answer, [shadow.answer]) or mentions(shadow.answer, [live.answer])
    return "one_contains_the_other" if contained else "different_words"


def _folded(text: str) -> str:
    """Signs and symbols stay, since "-5" is not "5"."""
    return " ".join(text.casefold().split()).removesuffix(".")


def _has_outcome(outcome: int, summary: RequestSummary) -> bool:
    return summary.outcome == outcome


def _confidence(summary: RequestSummary) -> float | None:
    return summary.confidence if summary.HasField("confidence") else None


def _paired(
    shadows: Sequence[RequestSummary], value: Value, statistic: intervals.Statistic | None = None
) -> Report | None:
    """A share, or else the `statistic`, over the pairs in which both sides have a value."""
    values = ((value(shadow.live), value(shadow)) for shadow in shadows)
    both = [(float(live), float(ours)) for live, ours in values if live is not None and ours is not None]
    if not both:
        return None
    live, candidate = zip(*both, strict=True)
    single = partial(intervals.bootstrap, statistic) if statistic else intervals.proportion
    paired = partial(intervals.bootstrap, statistic) if statistic else intervals.proportion_difference
    sides = {"live": single(live), "candidate": single(candidate), "difference": paired(candidate, live)}
    no_interval = {"low": None, "high": None} if statistic and len(both) < _BOOTSTRAP_PAIRS else {}
    return {side: asdict(estimate) | no_interval for side, estimate in sides.items()}


def _opinions(shadows: Sequence[RequestSummary]) -> dict[str, int]:
    """Reviewers' standing verdicts on the live answers, and callers' latest ratings of them."""
    said = Counter(words_for(ReviewVerdict, shadow.live.review) for shadow in shadows)
    said.update(words_for(Rating, shadow.live.rating) for shadow in shadows)
    return {"pairs": len(shadows)} | {opinion: said[opinion] for opinion in _OPINIONS}
