"""The policies that calibration and the plot try. They are fixed before any answer is seen."""

from dataclasses import replace

from selfrag.algorithm.policy import Policy
from selfrag.algorithm.scores import utility_fraction

_LEVELS = (0.995, 0.99, 0.98, 0.97, *(step / 20 for step in range(19, -1, -1)))


def threshold(policy: Policy) -> str:
    """The field that decides on abstention. A draft, or an answer without the critics, has no confidence."""
    return "min_utility" if not policy.use_critics else "min_support" if policy.draft else "min_confidence"


def ladder(base: Policy) -> list[Policy]:
    """The base with each value of its threshold, its own among them, strictest first."""
    return sorted({base, *(_at(base, level) for level in _LEVELS)}, key=_level, reverse=True)


def stricter(base: Policy) -> list[Policy]:
    """The rungs above the base, nearest first."""
    return [rung for rung in reversed(ladder(base)) if _level(rung) > _level(base)]


def distance(base: Policy, rung: Policy) -> float:
    return abs(_level(rung) - _level(base))


def _at(base: Policy, level: float) -> Policy:
    match threshold(base):
        case "min_utility":
            return replace(base, min_utility=round(2 * level - 1, 3))
        case "min_support":
            # A right answer that is not supported is no gain, so this one never falls.
            least = max(level, base.min_support)
            return replace(base, min_support=least, support_threshold=max(least, base.support_threshold))
        case _:
            return replace(base, min_confidence=level)


def _level(policy: Policy) -> float:
    level: float = getattr(policy, threshold(policy))
    return level if policy.use_critics else utility_fraction(level)
