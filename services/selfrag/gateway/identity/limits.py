"""Limits the gateway's load, with a rate for each tenant and one bounded queue that they share."""

import asyncio
import time
from collections import Counter, OrderedDict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from selfrag.errors import DeadlineError, OverloadedError

# An idle tenant saves up this many seconds of its rate.
_BURST_SECONDS = 5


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
            raise OverloadedError(
                f"the tenant is over its limit of {self._rate:g} requests a second; "
                f"try again in {(1 - tokens) / self._rate:.2g} s"
            )
        self._buckets[tenant] = tokens - 1, now
        self._buckets.move_to_end(tenant)

    def _tokens(self, tenant: str, now: float) -> float:
        tokens, then = self._buckets.get(tenant, (self._burst, now))
        return min(self._burst, tokens + (now - then) * self._rate)


class Queue:
    """A fair queue. One tenant may fill it, but cannot keep another tenant out.

    A free slot goes to the waiting tenant with the fewest calls running. When the queue is full, a
    newcomer displaces the last call of a tenant that has more waiting.
    """

    def __init__(self, max_running: int, max_waiting: int) -> None:
        self._max_running = max_running
        self._max_waiting = max_waiting
        self._running = Counter[str]()
        # A future's result is whether its call got a slot. The tenant served longest ago comes first.
        self._waiting: dict[str, deque[asyncio.Future[bool]]] = {}

    @asynccontextmanager
    async def slot(self, tenant: str, max_wait: float | None = None) -> AsyncIterator[None]:
        if self._running.total() < self._max_running:
            self._running[tenant] += 1
        else:
            await self._wait(tenant, max_wait)
        try:
            yield
        finally:
            self._release(tenant)

    async def _wait(self, tenant: str, max_wait: float | None) -> None:
        if sum(map(len, self._waiting.values())) >= self._max_waiting:
            longest = max(self._waiting, key=self._length, default=tenant)
            if self._length(longest) <= self._length(tenant) + 1:
                raise _full()
            self._remove(longest, self._waiting[longest][-1]).set_result(False)
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tenant, deque()).append(turn)
        try:
            await asyncio.wait([turn], timeout=max_wait)
            if not turn.done():
                raise DeadlineError("the deadline passed while the call waited in the gateway's queue")
        except BaseException:
            if not turn.done():
                self._remove(tenant, turn)
            elif turn.result():
                self._release(tenant)
            raise
        if not turn.result():
            raise _full()

    def _release(self, tenant: str) -> None:
        self._running -= Counter([tenant])
        if self._waiting:
            chosen = min(self._waiting, key=self._running.__getitem__)
            self._waiting[chosen] = waiters = self._waiting.pop(chosen)
            self._running[chosen] += 1
            self._remove(chosen, waiters[0]).set_result(True)

    def _length(self, tenant: str) -> int:
        return len(self._waiting.get(tenant, ()))

    def _remove(self, tenant: str, turn: "asyncio.Future[bool]") -> "asyncio.Future[bool]":
        self._waiting[tenant].remove(turn)
        if not self._waiting[tenant]:
            del self._waiting[tenant]
        return turn


def _full() -> OverloadedError:
    return OverloadedError("the gateway is busy and its queue is full; try again shortly")
