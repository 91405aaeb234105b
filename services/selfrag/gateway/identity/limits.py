"""Limits the gateway's load, with a rate for each tenant and bounded queues that they share."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from selfrag.errors import DeadlineError, OverloadedError
from selfrag.gateway.admission.capacity import Capacity
from selfrag.gateway.admission.scheduler import Call, Scheduler, State

# The passing of time alone can make a waiting call hopeless, or a running one overdue.
_REVIEW_SECONDS = 0.05
# An idle tenant saves up this many seconds of its rate.
_BURST_SECONDS = 5
_REASONS = {State.LATE: "the call would not finish before its deadline", State.FULL: "its queue is full"}


class Rates:
    """A token bucket for each tenant.

    It is written here because `limits` has no token bucket, and the one in `throttled-py` refills only once
    a second, by the wall clock, and rounds the wait up to whole seconds.
    """

    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate = per_second
        self._burst = max(1.0, per_second * _BURST_SECONDS)
        self._clock = clock
        # Each tenant's tokens and when they were counted, least recently used first.
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def take(self, tenant: str) -> None:
        if not self._rate:
            return
        now = self._clock()
        while self._buckets and self._tokens(next(iter(self._buckets)), now) == self._burst:
            self._buckets.popitem(last=False)
        if (tokens := self._tokens(tenant, now)) < 1:
            raise _refusal(
                f"the tenant is over its limit of {self._rate:g} requests a second", (1 - tokens) / self._rate
            )
        self._buckets[tenant] = tokens - 1, now
        self._buckets.move_to_end(tenant)

    def _tokens(self, tenant: str, now: float) -> float:
        tokens, then = self._buckets.get(tenant, (self._burst, now))
        return min(self._burst, tokens + (now - then) * self._rate)


class Queue:
    """Makes calls wait for the scheduler's decisions."""

    def __init__(
        self, max_running: int, max_waiting: int, *, learns: bool = False, min_running: int = 1
    ) -> None:
        capacity = Capacity(max_running) if learns else None
        self._scheduler = Scheduler(max_running, max_waiting, capacity, min_running)
        self._decided: dict[Call, asyncio.Event] = {}
        self._review: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def slot(
        self, tenant: str, max_wait: float | None = None, finish_in: float | None = None
    ) -> AsyncIterator[None]:
        """Wait for a place. A call is refused as soon as it cannot finish in `finish_in` seconds."""
        call = Call(tenant, math.inf if finish_in is None else time.monotonic() + finish_in)
        self._decided[call] = decided = asyncio.Event()
        finished = False
        try:
            self._scheduler.add(call)
            self._decide()
            try:
                async with asyncio.timeout(max_wait):
                    await decided.wait()
            except TimeoutError:
                raise DeadlineError(
                    "the deadline passed while the call waited in the gateway's queue"
                ) from None
            if call.state is not State.RUNNING:
                raise _refusal(f"the gateway is busy, and {_REASONS[call.state]}", call.retry_after)
            yield
            finished = True
        finally:
            del self._decided[call]
            if call.state not in _REASONS:
                self._scheduler.remove(call, time.monotonic(), finished=finished)
                self._decide()

    def _decide(self) -> None:
        for call in self._scheduler.decide(time.monotonic()):
            self._decided[call].set()
        if self._review:
            self._review.cancel()
        if self._scheduler.waiting:
            self._review = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, self._decide)


def _refusal(cause: str, seconds: float) -> OverloadedError:
    return OverloadedError(f"{cause}; try again in {math.ceil(10 * seconds) / 10:g} s", seconds)
