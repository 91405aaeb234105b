"""The policies that calibration and the plot try. They are fixed before any answer is seen."""

from dataclasses import replace

from selfrag.core.policy import Policy

# Critics are mostly sure, so the rungs are closest near 1.
_LEVELS = (
    0.995,
    0.99,
    0.98,
    0.97,
    0.95,
    0.925,
    0.9,
    0.85,
    0.8,
    0.75,
    0.7,
    0.6,
    0.5,
    0.4,
    0.3,
    0.2,
    0.1,
    0.05,
    0,
)


def ladders(base: Policy) -> list[list[Policy]]:
    """Strictest first: one moves `min_utility`, one `min_support`, and one both.

    None goes below the base's `min_support`, since a right answer that is not supported is no gain.
    """
    return [
        [_utility(base, level) for level in _LEVELS],
        list(dict.fromkeys(_support(base, level) for level in _LEVELS)),
        [_support(_utility(base, level), level) for level in _LEVELS],
    ]


def stricter(base: Policy) -> list[Policy]:
    """The base with ever higher `min_utility`."""
    return [each for each in reversed(ladders(base)[0]) if each.min_utility > base.min_utility]


def distance(base: Policy, rung: Policy) -> float:
    return abs(rung.min_utility - base.min_utility) / 2 + abs(rung.min_support - base.min_support)


def exhaustive(base: Policy) -> Policy:
    """Under this the models do the work that most of the ladders' policies will ask for.

    No candidate is spared its judgments for being useless, and none is good enough to end the search.
    """
    return replace(base, min_utility=-1, min_support=1, support_threshold=1)


def _utility(base: Policy, level: float) -> Policy:
    return replace(base, min_utility=round(2 * level - 1, 3))


def _support(base: Policy, level: float) -> Policy:
    least = max(level, base.min_support)
    return replace(base, min_support=least, support_threshold=max(least, base.support_threshold))
