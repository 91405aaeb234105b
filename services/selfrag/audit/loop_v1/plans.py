"""Which candidates to try for a segment, and in what order."""

from collections.abc import Sequence
from dataclasses import replace

from selfrag.algorithm.actions import CandidateKind, Classify
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.plans import Plan
from selfrag.algorithm.run import Run
from selfrag.algorithm.scores import open_score

_JOINT_FIRST_RELEVANCE = 0.8
_LIKELY_CANDIDATES = 2


class FallbackPlan(Plan):
    """Tried only because likelier candidates failed."""


def plan_candidates(run: Run, evidence: Sequence[Passage] | None, *, first_segment: bool) -> list[Plan]:
    """List the candidates, most promising first. No `evidence` at all is a segment without retrieval."""
    policy = run.policy
    if evidence is None:
        return [Plan(CandidateKind.NO_RETRIEVAL)]
    quoting = bool(evidence) and first_segment and _is_open(run)
    written = [Plan(CandidateKind.PASSAGE, (passage,)) for passage in evidence]
    if len(joint := tuple(evidence[: policy.joint_passages])) > 1:
        # If the second passage is highly relevant too, each may hold only half of the answer.
        joint_first = (joint[1].relevance or 0) >= _JOINT_FIRST_RELEVANCE and not quoting
        written.insert(0 if joint_first else 1, Plan(CandidateKind.JOINT, joint))
    if policy.early_stopping:
        del written[policy.max_candidates :]
        unlikely = written[_LIKELY_CANDIDATES:]
        written[_LIKELY_CANDIDATES:] = [FallbackPlan(plan.kind, plan.passages) for plan in unlikely]
    plans = []
    for plan in written:
        plans.append(plan)
        if quoting and len(plan.passages) == 1:
            plans.append(replace(plan, kind=CandidateKind.QUOTE))
    if policy.allow_unverified:
        plans.append(Plan(CandidateKind.NO_RETRIEVAL))
    return plans


def _is_open(run: Run) -> bool:
    # Quoting needs the critics, because they pick the quote and judge whether it answers the question.
    if not run.may_quote:
        return False
    [step] = run.need(Classify(critic=False))
    return (open_score(step.reflections) or 0) >= 0.5
