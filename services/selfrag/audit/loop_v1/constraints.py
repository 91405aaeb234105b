"""The hard constraints on a candidate. Each check returns why the candidate fails, or None if it passes."""

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.constraints import Rejection, check_at_least
from selfrag.algorithm.hypotheses import Hypothesis, Segment
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.scores import CLEARLY_RELEVANT
from selfrag.audit.loop_v1.segments import is_sure

_BARELY_RELEVANT = 0.05
# A deduction must reach these scores, since no critic checks its last step.
_DEDUCTION_CONFIDENCE = 0.7
_DEDUCTION_CONSISTENCY = 0.5


def check_generated(prefix: Hypothesis, segment: Segment, policy: Policy) -> Rejection | None:
    """Check what is known as soon as a candidate is written, before any critic reads it."""
    if rejection := check_at_least("IsRel", segment.scores.relevance, policy.relevance_threshold):
        return rejection
    if segment.passages and not prefix.segments:
        return check_at_least("conviction", segment.generator_confidence, policy.min_conviction)
    return None


def check_usefulness(prefix: Hypothesis, segment: Segment, policy: Policy) -> Rejection | None:
    hypothesis = prefix.extended(segment, policy)
    # A written answer may come to the point in a later sentence. A quote opens with its best one.
    if hypothesis.is_useful(policy) or not (hypothesis.finished or segment.kind is CandidateKind.QUOTE):
        return None
    rejection = check_at_least("IsUse", segment.scores.utility, policy.min_utility)
    return rejection or Rejection("IsUse was not judged")


def check_unlikely_passage(
    prefix: Hypothesis, segment: Segment, policy: Policy, *, fallback: bool
) -> Rejection | None:
    """Among many unlikely passages one may pass by chance, so an answer from one must be sure."""
    judged = policy.use_critics and segment.scores.utility is not None
    if prefix.segments or not judged or is_sure(segment, policy):
        return None
    rejection = (
        Rejection("likelier candidates failed")
        if fallback
        else check_at_least("IsRel", segment.scores.relevance, _BARELY_RELEVANT)
    )
    return rejection and Rejection(f"{rejection.reason}, and the judges are not sure of this answer")


def may_be_deduced(segment: Segment, policy: Policy) -> bool:
    """Whether the generator is sure enough, and has read enough, for the premises to be checked."""
    chosen = segment.candidate.choice is not None
    # A choice has no IsUse from the generator, and nothing in it shows that the passage is related.
    generator_confidence = segment.scores.sequence if chosen else segment.generator_confidence
    minimum = max(CLEARLY_RELEVANT if chosen else _BARELY_RELEVANT, policy.relevance_threshold)
    confident = (generator_confidence or 0) >= max(_DEDUCTION_CONFIDENCE, policy.min_conviction)
    return (
        confident
        and (segment.scores.relevance or 0) >= minimum
        and len(segment.passages) >= _min_premises(segment)
    )


def check_premises(segment: Segment, premises: int, consistency: float | None) -> Rejection | None:
    if premises < _min_premises(segment):
        return Rejection("it draws on too few passages")
    if consistency is None:
        return Rejection("consistency was not judged")
    return check_at_least("consistency", consistency, _DEDUCTION_CONSISTENCY)


def _min_premises(segment: Segment) -> int:
    """A choice such as "yes" is seldom a passage's own word, so it may be deduced from one."""
    return 2 if segment.candidate.choice is None else 1
