import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from selfrag import Client, DeadlineError, OverloadedError
from selfrag.gateway.identity.limits import Queue, Rates
from tests.frontends.browsing import browsing
from tests.gateway.identity.callers import AUTH, ROOT, create, frontends_at
from tests.support.scripted import Doc, Line, scripted_gateway


def taken(rates, tenant):
    for count in range(1000):
        try:
            rates.take(tenant)
        except OverloadedError:
            return count
    return None


def test_a_tenant_gets_its_burst_and_then_its_rate():
    now = [0.0]
    rates = Rates(2, lambda: now[0])
    assert (taken(rates, "a"), taken(rates, "b")) == (10, 10)
    now[0] += 1.5
    assert taken(rates, "a") == 3
    now[0] += 3600
    assert taken(rates, "a") == 10
    assert list(rates._buckets) == ["a"]
    assert taken(Rates(0), "a") is None


class Calls:
    """Calls named by their tenant's letter and a number, which run until they are ended."""

    def __init__(self, queue):
        self.queue, self.started, self.tasks = queue, [], {}

    async def start(self, *names):
        for name in names:
            self.tasks[name] = asyncio.create_task(self._call(name))
            await self._settle()

    async def end(self, *names):
        for name in names:
            self.tasks[name].cancel()
        await self._settle()

    @property
    def refused(self):
        return [name for name, task in self.tasks.items() if task.done() and not task.cancelled()]

    async def _call(self, name):
        try:
            async with self.queue.slot(name[0]):
                self.started.append(name)
                await asyncio.Future()
        except OverloadedError:
            return

    async def _settle(self):
        for _ in range(10):
            await asyncio.sleep(0)


async def test_a_tenant_that_fills_the_queue_cannot_keep_another_out():
    calls = Calls(Queue(2, 3))
    await calls.start("a1", "a2", "a3", "a4", "a5", "a6", "b1", "b2")
    assert (calls.started, calls.refused) == (["a1", "a2"], ["a4", "a5", "a6"])
    for name in ("a1", "a2", "b1"):
        await calls.end(name)
    assert calls.started[2:] == ["b1", "a3", "b2"]


async def test_tenants_take_turns_at_a_single_place():
    calls = Calls(Queue(1, 9))
    await calls.start("a1", "a2", "a3", "b1", "b2")
    for _ in range(4):
        await calls.end(calls.started[-1])
    assert calls.started == ["a1", "b1", "a2", "b2", "a3"]


@pytest.mark.parametrize("order", [("a1", "a2"), ("a2", "a1")])
async def test_callers_who_leave_lose_no_place(order):
    calls = Calls(queue := Queue(1, 1))
    await calls.start("a1", "a2")
    await calls.end(*order)
    await calls.start("a3")
    with pytest.raises(DeadlineError):
        async with queue.slot("a", 0):
            pass
    await calls.start("a4", "a5")
    assert (calls.started, calls.refused) == (["a1", "a3"], ["a5"])


def test_overload_is_refused_while_the_admitted_still_wait(script, tmp_path):
    go = threading.Event()

    async def pause(request, context):
        await asyncio.to_thread(go.wait, 60)

    script.docs, script.before = [Doc("a.md", [Line("A fact.")])], {"Generate": pause}
    with (
        scripted_gateway(script, tmp_path, limits={"max_running": 2, "max_waiting": 1}) as gateway,
        Client(gateway) as client,
        ThreadPoolExecutor(5) as pool,
    ):
        finished = as_completed([pool.submit(client.answer, "Why?") for _ in range(5)])
        try:
            assert [type(next(finished).exception()) for _ in range(2)] == [OverloadedError] * 2
            assert client.keys.list() == []
        finally:
            go.set()
        assert [call.result().text for call in finished] == ["A fact."] * 3


def test_a_tenants_rate_holds_on_every_door_and_spares_its_neighbour_and_revocation(script, tmp_path):
    with (
        scripted_gateway(script, tmp_path, auth=AUTH, limits={"requests_per_second": 0.001}) as gateway,
        Client(gateway, token=ROOT) as root,
        frontends_at(gateway) as url,
        browsing(url) as web,
    ):
        made = create(root, "ask", "review")
        root.search("x")
        with pytest.raises(OverloadedError, match=r"0\.001 requests a second"):
            root.with_token(made.secret).search("x")
        web.http.headers["Authorization"] = f"Bearer {made.secret}"
        assert [web.http.get(path).status_code for path in ("/queue", "/v1/models")] == [429, 429]
        root.scoped(tenant="other").search("x")
        root.keys.revoke(made.key.id)
