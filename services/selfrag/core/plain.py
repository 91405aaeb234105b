"""Ordinary RAG, for comparison: the top three dense passages, one prompt, no checks."""

from selfrag.core.run import Run
from selfrag.core.steps import (
    AbstentionReason,
    Action,
    ActionKind,
    CandidateKind,
    DecisionKind,
    Outcome,
    Release,
    Verdict,
)

_PASSAGES = 3


def answer_plainly(run: Run) -> Verdict:
    run.decide(DecisionKind.RETRIEVE, "plain RAG always retrieves")
    [found] = run.need(Action(ActionKind.SEARCH, limit=_PASSAGES, dense=True))
    ids = tuple(hit.passage_id for hit in found.hits)
    [written] = run.need(Action(ActionKind.GENERATE, passage_ids=ids, candidate_kind=CandidateKind.PLAIN))
    if written.candidate is None:
        run.decide(DecisionKind.ABSTAIN, "the model gave no answer")
        return Verdict(Outcome.ABSTAINED, retrieved=True, reason=AbstentionReason.NOT_USEFUL, nearest=ids)
    run.decide(DecisionKind.RELEASE, "plain RAG checks nothing", candidate=written.candidate.id)
    run.released.append(Release(written.candidate.id, 0.0, Outcome.UNVERIFIED))
    return Verdict(Outcome.UNVERIFIED, retrieved=True)
