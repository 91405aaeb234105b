"""Which candidates to have written for a segment, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.policy import Policy


@dataclass(frozen=True)
class Plan:
    """A candidate that has yet to be written."""

    kind: CandidateKind
    passages: tuple[Passage, ...] = ()
    source: str = ""
    """The candidate to revise, the rationale to conclude, or the quote to take a fact from."""
    continued: bool = False


def plan_candidates(policy: Policy, passages: Sequence[Passage]) -> list[Plan]:
    """List the candidates, most promising first: the best passage, the best together, and then the rest."""
    plans = [Plan(CandidateKind.PASSAGE, (passage,)) for passage in passages]
    if len(joint := tuple(passages[: policy.joint_passages])) > 1:
        plans.insert(1, Plan(CandidateKind.JOINT, joint))
    if policy.early_stopping:
        del plans[policy.max_candidates :]
    if policy.allow_unverified:
        plans.append(Plan(CandidateKind.NO_RETRIEVAL))
    return plans
