"""Which candidates to try for a segment, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfrag.algorithm.actions import CandidateKind, Classify
from selfrag.algorithm.run import Run
from selfrag.algorithm.scores import open_score
from selfrag.audit.loop_v1.evidence import Passage

_RIVAL = 0.8
_LIKELY = 2


@dataclass(frozen=True)
class Plan:
    kind: CandidateKind
    passages: tuple[Passage, ...] = ()
    source: str = ""
    """The candidate to revise, or the rationale to conclude."""
    continued: bool = False
    fallback: bool = False
    """Tried only because likelier candidates failed."""


def plan(run: Run, evidence: Sequence[Passage] | None, *, opening: bool) -> list[Plan]:
    """List the candidates, most promising first. No `evidence` at all is a segment without retrieval."""
    policy = run.policy
    if evidence is None:
        return [Plan(CandidateKind.NO_RETRIEVAL)]
    quoting = bool(evidence) and opening and _is_open(run)
    written = [Plan(CandidateKind.PASSAGE, (passage,)) for passage in evidence]
    if len(joint := tuple(evidence[: policy.joint_passages])) > 1:
        # Where the second passage rivals the first, either may hold only half of the answer.
        rivals = (joint[1].relevance or 0) >= _RIVAL and not quoting
        written.insert(0 if rivals else 1, Plan(CandidateKind.JOINT, joint))
    if policy.early_stopping:
        written = [
            replace(each, fallback=at >= _LIKELY) for at, each in enumerate(written[: policy.max_candidates])
        ]
    plans = []
    for each in written:
        plans += [each, *[replace(each, kind=CandidateKind.QUOTE)] * (quoting and len(each.passages) == 1)]
    return plans + [Plan(CandidateKind.NO_RETRIEVAL)] * policy.allow_unverified


def _is_open(run: Run) -> bool:
    # It is the critics that pick a quote, and judge that it answers the question.
    if run.multiple_choice or not (run.policy.allow_quotes and run.policy.use_critics):
        return False
    [step] = run.need(Classify(critic=False))
    return (open_score(step.reflections) or 0) >= 0.5
