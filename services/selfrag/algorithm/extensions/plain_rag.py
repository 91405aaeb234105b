"""Ordinary RAG, for comparison: the top three dense passages, one prompt, no checks."""

from selfrag.algorithm.actions import CandidateKind, Generate, Search
from selfrag.algorithm.run import Run
from selfrag.algorithm.steps import AbstentionReason, DecisionKind, Outcome, Release, Verdict

_PASSAGES = 3


def plain_rag(run: Run) -> Verdict:
    run.decide(DecisionKind.RETRIEVE, "plain RAG always retrieves")
    [found] = run.need(Search(limit=_PASSAGES, dense=True))
    ids = tuple(hit.passage_id for hit in found.hits)
    [written] = run.need(Generate(candidate_kind=CandidateKind.PLAIN, passage_ids=ids))
    if written.candidate is None:
        run.decide(DecisionKind.ABSTAIN, "the model gave no answer")
        return Verdict(Outcome.ABSTAINED, retrieved=True, reason=AbstentionReason.NOT_USEFUL, nearest=ids)
    run.decide(DecisionKind.RELEASE, "plain RAG checks nothing", candidate=written.candidate.id)
    run.released.append(Release(written.candidate.id, 0.0, Outcome.UNVERIFIED))
    return Verdict(Outcome.UNVERIFIED, retrieved=True)
