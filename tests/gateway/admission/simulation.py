"""Runs the scheduler against a simulated server, on a simulated clock. A lone call takes about a second."""

import math
import random
from dataclasses import dataclass

from selfrag.gateway.admission.capacity import Capacity
from selfrag.gateway.admission.scheduler import Call, Scheduler, State

TICK = 0.05


@dataclass(eq=False)
class Request(Call):
    arrived: float = 0
    work: float = 1
    gateway: int = 0
    ended: float = math.inf
    outcome: str = ""


class Simulation:
    """The server runs `slots` calls at full speed, and shares that speed between any more."""

    def __init__(self, slots=1, *, seed=0, spread=0.5, gateways=1, learns=True):
        self.slots, self.speed, self.spread, self.random, self.now = slots, 1, spread, random.Random(seed), 0
        self.schedulers = [Scheduler(64, 256, Capacity(64) if learns else None) for _ in range(gateways)]

    def request(self, at, timeout=math.inf, tenant="a"):
        work = self.random.lognormvariate(-(self.spread**2) / 2, self.spread)
        gateway = self.random.randrange(len(self.schedulers))
        return Request(tenant, self.now + at + timeout, arrived=self.now + at, work=work, gateway=gateway)

    def traffic(self, rate, seconds, timeout=math.inf, tenant="a"):
        requests, at = [], 0
        while (at := at + self.random.expovariate(rate)) < seconds:
            requests.append(self.request(at, timeout, tenant))
        return requests

    def one_at_a_time(self, count):
        for _ in range(count):
            self.run([self.request(0)])

    def run(self, requests):
        coming = sorted(requests, key=lambda request: request.arrived)[::-1]
        while coming or any(scheduler.running or scheduler.waiting for scheduler in self.schedulers):
            running = [request for scheduler in self.schedulers for request in scheduler.running]
            speed = self.speed * min(1, self.slots / max(1, len(running)))
            until = min(
                self.now + TICK,
                coming[-1].arrived if coming else math.inf,
                *(min(request.deadline, self.now + request.work / speed) for request in running),
            )
            for request in running:
                request.work -= speed * (until - self.now)
            self.now = until
            while coming and coming[-1].arrived <= self.now:
                self.schedulers[coming[-1].gateway].add(coming.pop())
            for scheduler in self.schedulers:
                self._step(scheduler)
        return requests

    def _step(self, scheduler):
        for request in scheduler.running + scheduler.waiting:
            if (finished := request.work < 1e-9) or request.deadline <= self.now:
                request.ended, request.outcome = self.now, "answered" if finished else "late"
                scheduler.remove(request, self.now, finished=finished)
        for request in scheduler.decide(self.now):
            if request.state is not State.RUNNING:
                request.ended, request.outcome = self.now, "refused"


def count(requests, outcome):
    return sum(request.outcome == outcome for request in requests)
