"""Self-RAG's segment-level beam search."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.beam import release
from selfrag.algorithm.hypotheses import Hypothesis, checked_then_unchecked, rank, shared_prefix
from selfrag.algorithm.plans import Plan
from selfrag.algorithm.run import Run
from selfrag.algorithm.steps import DecisionKind
from selfrag.audit.loop_v1.candidates import CandidatePool
from selfrag.audit.loop_v1.evidence import Searches
from selfrag.audit.loop_v1.plans import plan_candidates


def beam_search(run: Run, initial: Sequence[Hypothesis]) -> Hypothesis | None:
    """Extend the hypotheses a segment at a time, and return the best. Finished ones stay and compete."""
    beam = _prune(run, _vote(run, initial) if run.multiple_choice else initial)
    while not all(hypothesis.finished for hypothesis in beam):
        # Released text cannot be taken back, so it waits until an abstention is no longer possible.
        if (shared := shared_prefix(beam)).is_useful(run.policy):
            release(run, shared)
        beam = _prune(run, [longer for hypothesis in beam for longer in _extensions(run, hypothesis)])
    return beam[0] if beam else None


def _extensions(run: Run, hypothesis: Hypothesis) -> list[Hypothesis]:
    if hypothesis.finished:
        return [hypothesis]
    last, pool = hypothesis.segments[-1], CandidatePool(run, hypothesis)
    if last.kind is CandidateKind.QUOTE:
        run.decide(DecisionKind.CONTINUE, "the passage has more to quote", candidate=hypothesis.last_id)
        plans = [Plan(CandidateKind.QUOTE, last.passages)]
    else:
        searches = Searches(run, hypothesis.last_id, next_retrieve=last.next_retrieve)
        evidence = searches.evidence(last.passages)
        plans = [
            replace(plan, continued=searches.continued)
            for plan in plan_candidates(run, evidence, first_segment=False)
        ]
    if extensions := pool.generate(plans) or pool.revise():
        return extensions
    run.decide(
        DecisionKind.DROP, "no next segment survived, so the answer ends here", candidate=hypothesis.last_id
    )
    if hypothesis.is_useful(run.policy):
        return [hypothesis.ended()]
    run.decide(DecisionKind.REJECT, "it ends before it is useful", candidate=hypothesis.last_id)
    return []


def _vote(run: Run, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Sum the scores for each choice, and keep the best candidate of the winner."""
    ranked = rank(next(filter(None, checked_then_unchecked(hypotheses, run.policy)), []), run.policy)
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
    ranked, width = rank(hypotheses, run.policy), run.policy.beam_width
    # With early stopping, the others are kept only while the best one could still be rejected.
    if run.policy.early_stopping and ranked and ranked[0][0].is_useful(run.policy):
        width = 1
    if len(ranked) > 1:
        for place, (hypothesis, score) in enumerate(ranked, 1):
            kind = DecisionKind.KEEP if place <= width else DecisionKind.PRUNE
            run.decide(
                kind, f"score {score:.2f} ranks {place} of {len(ranked)}", candidate=hypothesis.last_id
            )
    return [hypothesis for hypothesis, _ in ranked[:width]]
