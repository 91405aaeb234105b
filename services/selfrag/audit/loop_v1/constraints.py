"""The hard constraints on a candidate. Each function names the one that is broken, or returns nothing."""

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.run import comparison
from selfrag.algorithm.scores import CLEARLY_RELEVANT
from selfrag.audit.loop_v1.paths import Path, Segment

_BARELY_RELEVANT = 0.05
# What a deduction needs, since no critic vouches for its last step.
_CONVICTION = 0.7
_CONSISTENCY = 0.5


def unpromising(before: Path, segment: Segment, policy: Policy) -> str:
    """What is known as soon as a candidate is written, so that no critic need be asked."""
    if fault := _below("IsRel", segment.scores.relevance, policy.relevance_threshold):
        return fault
    opening = bool(segment.passages) and not before.segments
    return _below("conviction", segment.conviction, policy.min_conviction) if opening else ""


def useless(before: Path, segment: Segment, policy: Policy) -> str:
    path = before.then(segment, policy)
    # A written answer may come to the point in a later sentence. A quote opens with its best one.
    if path.is_useful(policy) or not (path.finished or segment.kind is CandidateKind.QUOTE):
        return ""
    return _below("IsUse", segment.scores.utility, policy.min_utility) or "IsUse was not judged"


def unsupported(segment: Segment, policy: Policy) -> str:
    return "" if policy.allow_unsupported else _below("IsSup", segment.scores.support, policy.min_support)


def long_shot(before: Path, segment: Segment, policy: Policy, *, fallback: bool) -> str:
    """Try enough unlikely passages and one will pass by chance, so an answer from one must be sure."""
    if before.segments or not policy.use_critics or segment.scores.utility is None or segment.is_sure(policy):
        return ""
    fault = (
        "likelier candidates failed"
        if fallback
        else _below("IsRel", segment.scores.relevance, _BARELY_RELEVANT)
    )
    return fault and f"{fault}, and the judges are not sure of this answer"


def may_be_deduced(segment: Segment, policy: Policy) -> bool:
    """Whether the generator is sure enough, and has read enough, for the premises to be checked."""
    chosen = segment.candidate.choice is not None
    # A choice comes with no IsUse of the generator's, and with nothing to show that the passage bears on it.
    conviction = segment.scores.sequence if chosen else segment.conviction
    least = max(CLEARLY_RELEVANT if chosen else _BARELY_RELEVANT, policy.relevance_threshold)
    convinced = (conviction or 0) >= max(_CONVICTION, policy.min_conviction)
    return (
        convinced and (segment.scores.relevance or 0) >= least and len(segment.passages) >= _premises(segment)
    )


def unfounded(segment: Segment, premises: int, consistency: float | None) -> str:
    if premises < _premises(segment):
        return "it draws on too few passages"
    return (
        "consistency was not judged"
        if consistency is None
        else _below("consistency", consistency, _CONSISTENCY)
    )


def _premises(segment: Segment) -> int:
    """A choice such as "yes" is seldom a passage's own word, so it may be deduced from one."""
    return 2 if segment.candidate.choice is None else 1


def _below(name: str, score: float | None, least: float) -> str:
    return comparison(name, score, least) if score is not None and score < least else ""
