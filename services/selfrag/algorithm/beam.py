"""Self-RAG's segment-level beam search."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.candidates import CandidatePool
from selfrag.algorithm.evidence import Searches
from selfrag.algorithm.hypotheses import Hypothesis, checked_then_unchecked, rank, shared_prefix
from selfrag.algorithm.plans import Plan, plan_candidates
from selfrag.algorithm.run import Run
from selfrag.algorithm.steps import DecisionKind, Release


def beam_search(run: Run, initial: Sequence[Hypothesis]) -> Hypothesis | None:
    """Extend the hypotheses a segment at a time, and return the best. Finished ones stay and compete."""
    beam = _prune(run, _vote(run, initial) if run.multiple_choice else initial)
    while not all(hypothesis.finished for hypothesis in beam):
        # Released text cannot be taken back, so it waits until an abstention is no longer possible.
        if all(hypothesis.is_useful(run.policy) for hypothesis in beam):
            release(run, shared_prefix(beam))
        beam = _prune(run, [longer for hypothesis in beam for longer in _extensions(run, hypothesis)])
    return beam[0] if beam else None


def release(run: Run, hypothesis: Hypothesis) -> None:
    """Make its segments final, so that the gateway can stream them."""
    for segment in hypothesis.segments[len(run.released) :]:
        outcome = segment.outcome(run.policy)
        run.decide(DecisionKind.RELEASE, "every surviving path holds it", candidate=segment.candidate.id)
        run.released.append(Release(segment.candidate.id, segment.support or 0.0, outcome))


def _extensions(run: Run, hypothesis: Hypothesis) -> list[Hypothesis]:
    if hypothesis.finished:
        return [hypothesis]
    last, last_id = hypothesis.segments[-1], hypothesis.last_id
    searches = Searches(run, last_id, next_retrieve=last.next_retrieve)
    decision = searches.decide_retrieve(last.passages)
    if decision is DecisionKind.NO_RETRIEVAL:
        plans = [Plan(CandidateKind.NO_RETRIEVAL)]
    elif decision is DecisionKind.CONTINUE:
        plans = [replace(plan, continued=True) for plan in plan_candidates(run.policy, last.passages)]
    else:
        plans = plan_candidates(run.policy, searches.search_until_relevant())
    pool = CandidatePool(run, hypothesis)
    if extensions := pool.generate(plans) or pool.revise():
        return extensions
    run.decide(DecisionKind.DROP, "no next segment survived, so the answer ends here", candidate=last_id)
    if hypothesis.is_useful(run.policy):
        return [hypothesis.ended()]
    run.decide(DecisionKind.REJECT, "it ends before it is useful", candidate=last_id)
    return []


def _vote(run: Run, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Sum the scores for each choice, and keep the winning choice's best hypothesis."""
    useful = [hypothesis for hypothesis in hypotheses if hypothesis.is_useful(run.policy)]
    ranked = rank(next(filter(None, checked_then_unchecked(useful, run.policy)), []), run.policy)
    totals: dict[int | None, float] = defaultdict(float)
    for hypothesis, score in ranked:
        totals[hypothesis.segments[0].candidate.choice] += score
    if not totals:
        return []
    winner = max(totals, key=totals.__getitem__)
    best = next(hypothesis for hypothesis, _ in ranked if hypothesis.segments[0].candidate.choice == winner)
    tally = ", ".join(f"choice {choice} has {total:.2f}" for choice, total in totals.items())
    run.decide(DecisionKind.VOTE, tally, candidate=best.last_id)
    return [best.ended()]


def _prune(run: Run, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    if len(hypotheses) < 2:
        return list(hypotheses)
    ranked, width = rank(hypotheses, run.policy), run.policy.beam_width
    # With early stopping, the others are kept only while the best one could still be rejected.
    if run.policy.early_stopping and ranked[0][0].is_useful(run.policy):
        width = 1
    for place, (hypothesis, score) in enumerate(ranked, 1):
        kind = DecisionKind.KEEP if place <= width else DecisionKind.PRUNE
        run.decide(kind, f"score {score:.2f} ranks {place} of {len(ranked)}", candidate=hypothesis.last_id)
    return [hypothesis for hypothesis, _ in ranked[:width]]
