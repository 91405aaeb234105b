"""The hard constraints on a candidate. Each check returns why the candidate fails, or None if it passes."""

from dataclasses import dataclass

from selfrag.algorithm.hypotheses import Hypothesis, Segment
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.run import comparison


@dataclass(frozen=True)
class Rejection:
    reason: str


def check_generated(prefix: Hypothesis, segment: Segment, policy: Policy) -> Rejection | None:
    """Check what is known as soon as a candidate is written, before any critic reads it."""
    if rejection := check_at_least("IsRel", segment.scores.relevance, policy.relevance_threshold):
        return rejection
    if segment.passages and not prefix.segments:
        return check_at_least("generator confidence", segment.generator_confidence, policy.min_conviction)
    return None


def check_usefulness(hypothesis: Hypothesis, policy: Policy) -> Rejection | None:
    """An unfinished answer always passes, since a later segment may still answer the question."""
    if hypothesis.is_useful(policy) or not hypothesis.finished:
        return None
    rejection = check_at_least("confidence", hypothesis.confidence, policy.min_confidence)
    return rejection or check_at_least("IsUse", hypothesis.segments[-1].scores.utility, policy.min_utility)


def check_support(segment: Segment, policy: Policy) -> Rejection | None:
    if policy.allow_unsupported:
        return None
    return check_at_least("IsSup", segment.scores.support, policy.min_support)


def check_at_least(name: str, score: float | None, minimum: float) -> Rejection | None:
    """A score that no model gave passes."""
    return Rejection(comparison(name, score, minimum)) if score is not None and score < minimum else None
