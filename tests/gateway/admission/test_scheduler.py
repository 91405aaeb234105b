"""Seeded simulations. The clock is simulated, so the same seed always gives the same result."""

import math
import random

import pytest

from selfrag.gateway.admission.capacity import Capacity
from selfrag.gateway.admission.scheduler import Call, Scheduler, State
from tests.gateway.admission.simulation import Simulation, count

seeds = pytest.mark.parametrize("seed", range(3))


def burst(simulation, timeout=3):
    return simulation.run([simulation.request(0, timeout) for _ in range(30)])


def test_without_admission_control_a_burst_makes_everyone_late():
    assert count(burst(Simulation(learns=False)), "late") == 30


@pytest.mark.parametrize(("timeout", "answered"), [(3, 2), (10, 8)])
def test_of_a_burst_those_who_can_finish_do_and_the_rest_are_refused_at_once(timeout, answered):
    simulation = Simulation(spread=0)
    simulation.one_at_a_time(1)
    requests = burst(simulation, timeout)
    assert [request.outcome for request in requests[:answered]] == ["answered"] * answered
    for request in requests[answered + 1 :]:
        assert (request.outcome, request.ended) == ("refused", request.arrived)
        assert answered - 0.01 < request.retry_after < timeout + 0.01


@seeds
def test_a_burst_at_a_new_gateway_is_decided_by_the_first_answer(seed):
    requests = burst(Simulation(seed=seed, spread=0.2))
    assert count(requests, "answered") >= 2
    assert count(requests, "late") <= 1


@seeds
@pytest.mark.parametrize("spread", [0.2, 0.6])
@pytest.mark.parametrize(("slots", "gateways"), [(1, 1), (6, 1), (4, 3)])
def test_at_five_times_capacity_most_of_the_best_throughput_arrives_in_time(slots, gateways, spread, seed):
    simulation, seconds = Simulation(slots, seed=seed, spread=spread, gateways=gateways), 200 / slots
    simulation.run(simulation.traffic(5 * slots, 15, 3))
    requests = simulation.run(simulation.traffic(5 * slots, seconds, 3))
    assert count(requests, "answered") >= 0.8 * slots * seconds


@seeds
@pytest.mark.parametrize("slots", [1, 12])
def test_below_capacity_hardly_anyone_is_refused_once_it_has_learnt(slots, seed):
    simulation = Simulation(slots, seed=seed)
    simulation.run(simulation.traffic(0.5 * slots, 15, 10))
    requests = simulation.run(simulation.traffic(0.5 * slots, 100, 10))
    assert count(requests, "answered") >= 0.98 * len(requests)


@seeds
def test_tenants_who_both_overload_it_get_nearly_equal_shares(seed):
    simulation = Simulation(seed=seed)
    heavy, lighter = simulation.traffic(8, 100, 6, "a"), simulation.traffic(2, 100, 6, "b")
    simulation.run(heavy + lighter)
    # It sends a fifth of the calls, and misses its turn only when none of them is waiting.
    assert count(lighter, "answered") >= 0.4 * count(heavy + lighter, "answered")


@seeds
@pytest.mark.parametrize("timeout", [5, math.inf])
def test_once_it_has_learnt_a_flood_does_not_keep_a_quiet_tenant_out(timeout, seed):
    simulation = Simulation(seed=seed, spread=0.3)
    simulation.run(simulation.traffic(2, 25))
    quiet = [simulation.request(at, 5, "b") for at in range(1, 30, 4)]
    simulation.run(quiet + simulation.traffic(2, 30, timeout))
    assert count(quiet, "answered") >= len(quiet) - 1


@seeds
def test_callers_with_no_deadline_wait_their_turn(seed):
    simulation = Simulation(seed=seed)
    patient = [simulation.request(at / 10) for at in range(20)]
    simulation.run(patient + simulation.traffic(5, 20, 3))
    assert count(patient, "answered") == 20
    assert patient == sorted(patient, key=lambda request: request.started)


@seeds
@pytest.mark.parametrize("speed", [0.1, 0.4, 2.5, 100])
def test_it_follows_a_server_whose_speed_changes(speed, seed):
    simulation = Simulation(seed=seed, spread=0.3)
    simulation.speed = 1 / speed
    simulation.one_at_a_time(8)
    simulation.speed = 1
    simulation.run(simulation.traffic(5, 40, 3))
    assert count(simulation.run(simulation.traffic(5, 60, 3)), "answered") >= 0.8 * 60


def test_a_stuck_call_does_not_hold_up_the_others():
    simulation = Simulation(slots=2, spread=0)
    simulation.one_at_a_time(1)
    stuck, others = simulation.request(0, 100), [simulation.request(1) for _ in range(10)]
    stuck.work = math.inf
    simulation.run([stuck, *others])
    assert max(request.ended for request in others) < stuck.arrived + 15


def test_a_lone_call_is_tried_however_short_its_deadline():
    simulation = Simulation(spread=0)
    simulation.one_at_a_time(5)
    quick = simulation.request(0, 0.2)
    quick.work = 0.1
    assert count(simulation.run([quick]), "answered") == 1


@pytest.mark.parametrize("seed", range(30))
def test_in_any_order_of_events_the_bounds_hold_and_each_call_is_decided_once(seed):
    draw, now, decided, calls = random.Random(seed), 0, [], []
    most, waiting, least = draw.randint(1, 9), draw.randint(0, 6), draw.randint(1, 3)
    scheduler = Scheduler(most, waiting, Capacity(most) if seed % 5 else None, least)
    left = set()
    for _ in range(300):
        now += draw.choice([0, 1e-9, 0.01, 1, 1000]) * draw.random()
        if (present := scheduler.running + scheduler.waiting) and draw.random() < 0.4:
            left.add(call := draw.choice(present))
            scheduler.remove(call, now, finished=draw.random() < 0.7)
        else:
            calls.append(Call(draw.choice("abc"), now + draw.choice([0, 0.1, 3, math.inf])))
            scheduler.add(calls[-1])
        decided += scheduler.decide(now)
        assert len(scheduler.running) <= most
        assert len(scheduler.running) + len(scheduler.waiting) <= most + waiting
        assert len(scheduler.running) >= min(least, most) or not scheduler.waiting
    assert len(decided) == len(set(decided))
    assert {*decided, *left, *scheduler.waiting} == set(calls)
    for call in decided:
        assert call.state is State.RUNNING or 0 < call.retry_after < math.inf
        assert call.state is not State.LATE or call.deadline < math.inf
