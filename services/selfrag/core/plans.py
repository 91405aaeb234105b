"""Which candidates to try for a segment, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.core.evidence import Passage
from selfrag.core.run import Run
from selfrag.core.scores import open_score
from selfrag.core.steps import Action, ActionKind, CandidateKind

_RIVAL = 0.8


@dataclass(frozen=True)
class Plan:
    kind: CandidateKind
    passages: tuple[Passage, ...] = ()
    source: str = ""
    """The candidate to revise, or the rationale to conclude."""
    continued: bool = False


def plan(run: Run, evidence: Sequence[Passage] | None, *, opening: bool) -> list[Plan]:
    """List the candidates, most promising first. No `evidence` at all is a segment without retrieval."""
    policy = run.policy
    if evidence is None:
        return [Plan(CandidateKind.NO_RETRIEVAL)]
    kinds = [
        CandidateKind.PASSAGE,
        *([CandidateKind.QUOTE] if evidence and opening and _is_open(run) else []),
    ]
    plans = [Plan(kind, (passage,)) for passage in evidence for kind in kinds]
    if len(joint := tuple(evidence[: policy.joint_passages])) > 1:
        # Where the second passage rivals the first, either may hold only half of the answer.
        rivals = (joint[1].relevance or 0) >= _RIVAL and CandidateKind.QUOTE not in kinds
        plans.insert(0 if rivals else len(kinds), Plan(CandidateKind.JOINT, joint))
    if policy.early_stopping:
        del plans[policy.max_candidates :]
    return plans + [Plan(CandidateKind.NO_RETRIEVAL)] * policy.allow_unverified


def _is_open(run: Run) -> bool:
    # It is the critics that pick a quote, and judge that it answers the question.
    if run.closed or not (run.policy.allow_quotes and run.policy.use_critics):
        return False
    [step] = run.need(Action(ActionKind.CLASSIFY))
    return (open_score(step.reflections) or 0) >= 0.5
