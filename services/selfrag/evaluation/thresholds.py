"""The policies that calibration and the plot try. They are fixed before any answer is seen."""

from dataclasses import replace

from selfrag.algorithm.policy import Policy
from selfrag.algorithm.scores import utility_fraction

_LEVELS = (0.995, 0.99, 0.98, 0.97, *(step / 20 for step in range(19, -1, -1)))


def threshold_field(policy: Policy) -> str:
    """Name the field that decides abstention. Drafts and answers without critics have no confidence score."""
    return "min_utility" if not policy.use_critics else "min_support" if policy.draft else "min_confidence"


def candidate_policies(base: Policy) -> list[Policy]:
    """Return copies of `base` with each threshold value, including its own, strictest first."""
    return sorted({base, *(_with_threshold(base, level) for level in _LEVELS)}, key=_level, reverse=True)


def stricter(base: Policy) -> list[Policy]:
    """Return the candidate policies that are stricter than `base`, nearest first."""
    return [policy for policy in reversed(candidate_policies(base)) if _level(policy) > _level(base)]


def distance(base: Policy, policy: Policy) -> float:
    return abs(_level(policy) - _level(base))


def _with_threshold(base: Policy, level: float) -> Policy:
    match threshold_field(base):
        case "min_utility":
            return replace(base, min_utility=round(2 * level - 1, 3))
        case "min_support":
            # Never lower this threshold, because a right answer without support is not a gain.
            minimum = max(level, base.min_support)
            return replace(base, min_support=minimum, support_threshold=max(minimum, base.support_threshold))
        case _:
            return replace(base, min_confidence=level)


def _level(policy: Policy) -> float:
    level: float = getattr(policy, threshold_field(policy))
    return level if policy.use_critics else utility_fraction(level)
