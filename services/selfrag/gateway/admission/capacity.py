"""Learns from finished calls how long a call takes, and how many are worth running at once.

A level is a number of calls that run at once: 1, 2, 4 and so on. With one model thread, each level takes
twice as long as the one below. With a server that batches, the next level is hardly slower until it is full.
"""

import math
from dataclasses import dataclass

# A level is worth using if it finishes this many times as many calls a second as any level below.
# Until it has had its trial, the gain must be larger, because a few calls may have been short by chance.
_LEAST_GAIN, _LEAST_EARLY_GAIN = 1.2, 1.6
# A level needs this many calls before the next one is tried, and this many before it is given up.
_LEAST_CALLS, _TRIAL_CALLS = 4, 10
# A level's mean follows about this many calls, or this many rounds of calls if that is more.
_RECENT_CALLS, _RECENT_ROUNDS = 32, 4
# A level that is not in use loses its weight over about this many rounds, and is then tried again.
_STALE_ROUNDS = 100
# A time that is off by more than this factor is an outlier. So many in a row mean a changed server.
_OUTLIER_RATIO, _OUTLIERS_TO_FORGET = 4, 5
_ASSUMED_VARIANCE = 0.1


@dataclass
class _Mean:
    value: float
    count: int = 0
    weight: float = 0

    def add(self, value: float, most_weight: int) -> None:
        self.count += 1
        self.weight = min(self.weight + 1, most_weight)
        self.value += (value - self.value) / self.weight


class Capacity:
    def __init__(self, max_running: int) -> None:
        self._max_running = max_running
        self._seconds: dict[int, _Mean] = {}
        self._variance = _Mean(_ASSUMED_VARIANCE, weight=1)
        self._outliers = 0

    @property
    def known(self) -> bool:
        return bool(self._seconds)

    @property
    def variation(self) -> float:
        """The standard deviation of a call's time, as a share of the mean."""
        return math.sqrt(self._variance.value)

    def observe(self, seconds: float, concurrency: float, *, finished: bool) -> None:
        """Learn from a call that took this long while, on average, this many were running."""
        level = 2 ** round(math.log2(max(1, concurrency)))
        seconds *= level / max(1, concurrency)
        if not finished and self.known:
            # It needed at least this long, which says nothing if a lone call takes longer.
            if seconds < self.seconds(1):
                return
            seconds = max(seconds * (1 + self.variation), self.seconds(level))
        ratio = seconds / self._seconds[level].value if level in self._seconds else 1
        self._outliers = 0 if 1 / _OUTLIER_RATIO < ratio < _OUTLIER_RATIO else self._outliers + 1
        if self._outliers == _OUTLIERS_TO_FORGET:
            self._seconds, self._variance, self._outliers = {}, _Mean(_ASSUMED_VARIANCE, weight=1), 0
        for other in self._seconds.values():
            other.weight *= 1 - 1 / (_STALE_ROUNDS * level)
        mean = self._seconds.setdefault(level, _Mean(seconds))
        if mean.count:
            self._variance.add(min(1, (ratio - 1) ** 2), _RECENT_CALLS)
        # One stuck call must not make all calls look slow.
        mean.add(min(seconds, _OUTLIER_RATIO * mean.value), max(_RECENT_CALLS, _RECENT_ROUNDS * level))

    def seconds(self, running: int) -> float:
        """How long a call takes among this many. Past what was measured, concurrency gains nothing."""
        nearest = min(self._seconds, key=lambda level: abs(math.log2(level / running)))
        return self._seconds[nearest].value * max(1, running / nearest)

    def levels(self) -> dict[int, float]:
        """Return the levels that are worth using, each with the least that a call may take there.

        The last may be on trial: it has few or old measurements, and is taken to be as fast as the one below.
        """
        worthwhile, level, best_rate = {1: self.seconds(1)}, 1, 0.0
        while level < self._max_running and self._is_tried(level):
            below = self.seconds(level)
            best_rate, level = max(best_rate, level / below), 2 * level
            size, mean = min(level, self._max_running), self._seconds.get(level, _Mean(0))
            gain = _LEAST_GAIN if mean.count >= _TRIAL_CALLS else _LEAST_EARLY_GAIN
            if level / self.seconds(level) < gain * best_rate:
                if mean.weight < _TRIAL_CALLS:
                    worthwhile[size] = below
                break
            worthwhile[size] = max(below, self.seconds(level))
        return worthwhile

    def _is_tried(self, level: int) -> bool:
        calls = sum(mean.count for other, mean in self._seconds.items() if other >= level)
        return calls >= max(_LEAST_CALLS, level)
