"""Decides which calls start, wait or are refused. It does no I/O, and is told the time."""

import math
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from selfrag.gateway.admission.capacity import Capacity

# Until a call has finished, this stands in for its time. No call is refused because of it.
_ASSUMED_SECONDS = 0.5
# A call that takes this many times the usual gives up its place, as it may be waiting for a slow reader.
_OVERDUE_RATIO = 3
_REMEMBERED_TENANTS = 1024


class State(Enum):
    NEW = auto()
    WAITING = auto()
    RUNNING = auto()
    LATE = auto()
    """Refused, because it would miss its deadline."""
    FULL = auto()
    """Refused, because the queue is full."""


@dataclass(eq=False)
class Call:
    tenant: str
    deadline: float = math.inf
    state: State = State.NEW
    retry_after: float = 0
    started: float = 0
    overdue: bool = False
    call_seconds: float = 0
    """The scheduler's running total when the call started."""


class Scheduler:
    """Tenants take turns, and a tenant's own calls go in order of arrival.

    Between `min_running` and `max_running` calls run at once. Without a `capacity`, it is always the most,
    and nothing is predicted.
    """

    def __init__(
        self, max_running: int, max_waiting: int, capacity: Capacity | None = None, min_running: int = 1
    ) -> None:
        self._min_running = min_running
        self._max_running = max_running
        self._max_calls = max_running + max_waiting
        self._capacity = capacity
        self.running: list[Call] = []
        self.waiting: list[Call] = []
        # When each tenant last started a call, as a count of starts. The least recent comes first.
        self._turns: dict[str, int] = {}
        self._starts = 0
        # The integral over time of the number of calls that hold a place.
        self._call_seconds = self._now = 0.0

    def add(self, call: Call) -> None:
        self.waiting.append(call)

    def remove(self, call: Call, now: float, *, finished: bool) -> None:
        self._advance(now)
        if call in self.waiting:
            self.waiting.remove(call)
        elif call in self.running:
            self.running.remove(call)
            # A call that fails or is cancelled early says nothing about how long calls take.
            seconds = now - call.started
            informs = finished or seconds > min(call.deadline - now, self._seconds(1))
            if self._capacity and seconds > 0 and informs:
                concurrency = (self._call_seconds - call.call_seconds) / seconds
                self._capacity.observe(seconds, concurrency, finished=finished)

    def decide(self, now: float) -> list[Call]:
        """Return the calls that start or are refused now. Call it after each change, and as time passes."""
        self._advance(now)
        before, levels = list(self.waiting), self._levels()
        self._mark_overdue(max(levels))
        while self.waiting and len(self.running) < self._max_running:
            counts = Counter(call.tenant for call in self.running)
            call = min(self._in_turn(), key=lambda call: counts[call.tenant])
            if len(self._active()) >= self._level_for(call, levels):
                break
            self._start(call)
        self._refuse(levels)
        return [call for call in before if call.state is not State.WAITING]

    def _refuse(self, levels: dict[int, float]) -> None:
        ahead, active = 0, self._active()
        ages = sorted((self._now - call.started for call in active), reverse=True)
        for call in self._in_turn():
            level = self._level_for(call, levels)
            seconds = self._seconds(level)
            # It starts when enough of those before it have ended. A call that is running has some time left.
            rounds, place = divmod(max(0, len(active) + ahead - level), max(level, len(active)))
            age = ages[place] if place < len(ages) else 0
            wait = rounds * seconds + max(seconds - age, seconds / 4)
            if len(self.running) + ahead >= self._max_calls:
                call.state, call.retry_after = State.FULL, seconds
            elif self._is_late(call, wait, seconds):
                call.state, call.retry_after = State.LATE, wait
            else:
                call.state, ahead = State.WAITING, ahead + 1
        self.waiting = [call for call in self.waiting if call.state is State.WAITING]

    def _is_late(self, call: Call, wait: float, seconds: float) -> bool:
        if not (self._capacity and self._capacity.known):
            return False
        remaining, needed = call.deadline - self._now, wait + seconds
        # The spread of a sum grows with the root of its length. A call that already waits needs less of a
        # margin, so that small changes in the estimate do not refuse it after all.
        margin = (
            self._capacity.variation * math.sqrt(needed * seconds) / (1 if call.state is State.NEW else 2)
        )
        return needed + margin > remaining

    def _level_for(self, call: Call, levels: dict[int, float]) -> int:
        """The most calls among which this one should run. Alone, any call may try, whatever the estimate."""
        if not self._capacity:
            return self._max_running
        remaining, variation = call.deadline - self._now, self._capacity.variation
        # Even under a tight deadline, a level that is hardly slower than the first is worth using.
        allowed = max(remaining / (1 + variation), (remaining + levels[1]) / 2)
        return max([self._min_running, *(level for level, seconds in levels.items() if seconds <= allowed)])

    def _levels(self) -> dict[int, float]:
        if self._capacity and self._capacity.known:
            return self._capacity.levels()
        return {1: _ASSUMED_SECONDS}

    def _seconds(self, running: int) -> float:
        if not self._capacity:
            return _ASSUMED_SECONDS
        return self._capacity.seconds(running) if self._capacity.known else _ASSUMED_SECONDS * running

    def _in_turn(self) -> list[Call]:
        counts, order = Counter[str](), {}
        for call in self.waiting:
            counts[call.tenant] += 1
            order[call] = counts[call.tenant], self._turns.get(call.tenant, 0)
        return sorted(order, key=order.__getitem__)

    def _start(self, call: Call) -> None:
        call.state, call.started, call.call_seconds = State.RUNNING, self._now, self._call_seconds
        self.waiting.remove(call)
        self.running.append(call)
        self._starts += 1
        self._turns.pop(call.tenant, None)
        self._turns[call.tenant] = self._starts
        if len(self._turns) > _REMEMBERED_TENANTS:
            del self._turns[next(iter(self._turns))]

    def _mark_overdue(self, level: int) -> None:
        if self._capacity and self.running:
            longest = _OVERDUE_RATIO * self._seconds(max(level, len(self.running)))
            for call in self.running:
                call.overdue |= self._now - call.started > longest

    def _active(self) -> list[Call]:
        return [call for call in self.running if not call.overdue]

    def _advance(self, now: float) -> None:
        self._call_seconds += (now - self._now) * len(self._active())
        self._now = now
