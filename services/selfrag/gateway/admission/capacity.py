"""Learns from finished calls how long a call takes, and how many are worth running at once.

A level is a number of calls that run at once: 1, 2, 4 and so on. With one model thread, each level takes
twice as long as the one below. With a server that batches, the next level is hardly slower until it is full.
"""

import math
from dataclasses import dataclass

# A level is worth using if it finishes this many times as many calls a second as any level below.
_LEAST_GAIN = 1.2
# A level needs this many calls before the next one is tried.
_LEAST_CALLS = 4
# A level's mean follows about this many calls, or this many rounds of calls if that is more.
_RECENT_CALLS, _RECENT_ROUNDS = 32, 4
# A level that is not in use loses its weight over about this many rounds, and is then tried again.
_STALE_ROUNDS = 100
# One stuck call must not make all calls look slow.
_LARGEST_RATIO = 4


@dataclass
class _Level:
    seconds: float
    calls: int = 0
    weight: float = 0


class Capacity:
    def __init__(self, max_running: int) -> None:
        self._max_running = max_running
        self._levels: dict[int, _Level] = {}
        self._variance = _Level(0.1, weight=1)

    @property
    def known(self) -> bool:
        return bool(self._levels)

    @property
    def variation(self) -> float:
        """The standard deviation of a call's time, as a share of the mean."""
        return math.sqrt(self._variance.seconds)

    def observe(self, seconds: float, concurrency: float, *, finished: bool) -> None:
        """Learn from a call that took this long while, on average, this many were running."""
        size = 2 ** round(math.log2(max(1, concurrency)))
        seconds = max(seconds, 1e-6) * size / max(1, concurrency)
        if not finished and self.known:
            # It needed at least this long, which says nothing if a lone call takes longer.
            if seconds < self.seconds(1):
                return
            seconds = max(seconds * (1 + self.variation), self.seconds(size))
        for other in self._levels.values():
            other.weight *= 1 - 1 / (_STALE_ROUNDS * size)
        level = self._levels.setdefault(size, _Level(seconds))
        if level.calls >= _LEAST_CALLS:
            seconds = min(seconds, _LARGEST_RATIO * level.seconds)
        if level.calls:
            _add(self._variance, min(1, (seconds / level.seconds - 1) ** 2), _RECENT_CALLS)
        _add(level, seconds, max(_RECENT_CALLS, _RECENT_ROUNDS * size))

    def seconds(self, running: int) -> float:
        """How long a call takes among this many. Past what was measured, concurrency gains nothing."""
        size = min(self._levels, key=lambda size: abs(math.log2(size / running)))
        return self._levels[size].seconds * max(1, running / size)

    def levels(self) -> dict[int, float]:
        """Return the levels that are worth using, each with the least that a call may take there.

        A level with few or old measurements gets the benefit of the doubt, or it would never be measured.
        """
        worthwhile, size, best_rate = {1: self.seconds(1)}, 1, 0.0
        while size < self._max_running and self._is_tried(size):
            below = self.seconds(size)
            best_rate, size = max(best_rate, size / below), 2 * size
            level = self._levels.get(size)
            doubt = 1 + 2 * self.variation / (level.weight + 1e-9) if level else math.inf
            least = max(below, self.seconds(size) / doubt)
            if size / least < _LEAST_GAIN * best_rate:
                break
            worthwhile[min(size, self._max_running)] = least
        return worthwhile

    def _is_tried(self, size: int) -> bool:
        calls = sum(level.calls for other, level in self._levels.items() if other >= size)
        return calls >= max(_LEAST_CALLS, size)


def _add(level: _Level, value: float, most_weight: int) -> None:
    level.calls += 1
    level.weight = min(level.weight + 1, most_weight)
    level.seconds += (value - level.seconds) / level.weight
