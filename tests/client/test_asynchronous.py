import asyncio
import threading
from contextlib import aclosing

import pytest

from selfrag import AsyncClient, InvalidInputError, NotFoundError
from tests.support.scripted import Doc, Line, scripted_gateway
from tests.support.waiting import eventually


@pytest.fixture
async def asynchronous(gateway_address, script):
    script.docs = [Doc("a", [Line("One."), Line("Two.")])]
    async with AsyncClient(gateway_address, timeout=60) as connected:
        yield connected


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


async def test_it_has_every_method_of_the_blocking_client(asynchronous, client):
    assert public(asynchronous) == public(client)
    for part in ("audit", "conversations", "keys"):
        assert public(getattr(asynchronous, part)) == public(getattr(client, part))


async def test_it_answers_streams_and_keeps_each_scope_apart(asynchronous):
    other = asynchronous.scoped(tenant="other")
    answer = await other.answer("Why?")
    streamed = [message async for message in asynchronous.stream_answer("Why?")]
    assert answer.text == streamed[-1].answer.text == "One. Two."
    assert [message.segment.text for message in streamed[:-1]] == ["One.", "Two."]
    assert (await other.get_answer(answer.request_id)).text == answer.text
    with pytest.raises(NotFoundError):
        await asynchronous.get_answer(answer.request_id)
    assert "checkpoint" in [line async for line in other.audit.export()][-1]


async def test_a_stream_raises_selfrags_errors(asynchronous):
    with pytest.raises(InvalidInputError, match="empty"):
        await anext(asynchronous.stream_answer(" "))


async def test_forty_calls_are_in_flight_at_once(script, tmp_path):
    everyone = asyncio.Barrier(40)
    script.before["JudgeForm"] = lambda *_: everyone.wait()
    with scripted_gateway(script, tmp_path, limits={"min_running": 40}) as gateway:
        async with AsyncClient(gateway, timeout=60) as asynchronous:
            answers = await asyncio.gather(*(asynchronous.answer("Why?") for _ in range(40)))
    assert len({answer.request_id for answer in answers}) == 40


@pytest.mark.parametrize("streaming", [False, True])
async def test_cancelling_the_task_cancels_the_work_on_the_server(asynchronous, client, script, streaming):
    reached = threading.Event()

    async def never(_request, _context):
        reached.set()
        await asyncio.Future()

    async def stream():
        async with aclosing(asynchronous.stream_answer("Why?")) as messages:
            await anext(messages)

    script.before["Generate"] = never
    task = asyncio.create_task(stream() if streaming else asynchronous.answer("Why?"))
    assert await asyncio.to_thread(reached.wait, 60)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    [failure] = eventually(
        lambda: [logged.event.failure for logged in client.audit.tail() if logged.event.failure.code]
    )
    assert failure.code == "CANCELLED"
