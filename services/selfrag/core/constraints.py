"""The hard constraints on a candidate. Each function names the one that is broken, or returns nothing."""

from selfrag.core.paths import Path, Segment
from selfrag.core.policy import Policy
from selfrag.core.run import against
from selfrag.core.scores import CLEARLY_RELEVANT

# More likely than not.
_CONSISTENT = 0.5


def unpromising(before: Path, segment: Segment, policy: Policy) -> str:
    """What is known as soon as a candidate is written, so that no critic need be asked."""
    if fault := _below("IsRel", segment.scores.relevance, policy.relevance_threshold):
        return fault
    opening = bool(segment.passages) and not before.segments
    return _below("conviction", segment.conviction, policy.min_conviction) if opening else ""


def useless(path: Path, policy: Policy) -> str:
    # An answer that goes on may yet come to the point.
    if path.is_useful(policy) or not path.finished:
        return ""
    low_confidence = _below("confidence", path.confidence, policy.min_confidence)
    return low_confidence or _below("IsUse", path.segments[-1].scores.utility, policy.min_utility)


def unsupported(segment: Segment, policy: Policy) -> str:
    return "" if policy.allow_unsupported else _below("IsSup", segment.scores.support, policy.min_support)


def may_be_deduced(segment: Segment, policy: Policy) -> bool:
    """Whether the generator is sure enough, and has read enough, for the premises to be checked."""
    chosen = segment.candidate.choice is not None
    # A choice comes with no IsUse of the generator's, and with nothing to show that the passage bears on it.
    conviction = segment.scores.sequence if chosen else segment.conviction
    convinced = (conviction or 0) >= max(policy.sure_confidence, policy.min_conviction)
    relevant = not chosen or (segment.scores.relevance or 0) >= CLEARLY_RELEVANT
    return convinced and relevant and len(segment.passages) >= _premises(segment)


def unfounded(segment: Segment, premises: int, consistency: float | None) -> str:
    if premises < _premises(segment):
        return "it draws on too few passages"
    return (
        "consistency was not judged"
        if consistency is None
        else _below("consistency", consistency, _CONSISTENT)
    )


def _premises(segment: Segment) -> int:
    """A choice such as "yes" is seldom a passage's own word, so it may be deduced from one."""
    return 2 if segment.candidate.choice is None else 1


def _below(name: str, score: float | None, least: float) -> str:
    return against(name, score, least) if score is not None and score < least else ""
