"""Admission control as callers meet it. The queue's clock is simulated, and the rest is real."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from types import SimpleNamespace

import grpc
import pytest
from click.testing import CliRunner

from selfrag import Client, OverloadedError
from selfrag.frontends.cli.ask import ask
from selfrag.gateway.identity import limits
from selfrag.inference.worker import infer
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub
from tests.frontends.browsing import browsing
from tests.gateway.identity.callers import frontends_at
from tests.support.scripted import Doc, Line, scripted_gateway
from tests.support.waiting import eventually

ANSWER_SECONDS = 100


@pytest.fixture
def model(script, monkeypatch):
    """Each answer waits for `go`, and takes ANSWER_SECONDS on the queue's clock."""
    model = SimpleNamespace(now=0.0, go=threading.Event())
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: model.now))

    async def generate(*_):
        await asyncio.to_thread(model.go.wait, 60)
        model.now += ANSWER_SECONDS

    script.docs, script.before = [Doc("a.md", [Line("A fact.")])], {"Generate": generate}
    return model


def test_of_a_burst_of_thirty_two_are_answered_and_the_rest_are_told_when_to_retry(model, gateway_address):
    with Client(gateway_address, timeout=3 * ANSWER_SECONDS) as client, ThreadPoolExecutor(30) as pool:
        model.go.set()
        client.answer("Why?")
        model.go.clear()
        finished = as_completed([pool.submit(client.answer, "Why?") for _ in range(30)], 60)
        try:
            errors = [next(finished).exception() for _ in range(28)]
            assert client.audit.status()
        finally:
            model.go.set()
        assert [call.result().text for call in finished] == ["A fact."] * 2
    assert {(type(error), error.retry_after) for error in errors} == {(OverloadedError, 2 * ANSWER_SECONDS)}
    assert "would not finish before its deadline; try again in 200 s" in str(errors[0])


def test_the_time_to_retry_reaches_grpc_http_and_batches(model, script, tmp_path, monkeypatch):
    body = {"model": "default", "messages": [{"role": "user", "content": "Why?"}]}
    with (
        scripted_gateway(script, tmp_path, limits={"max_running": 1, "max_waiting": 0}) as gateway,
        grpc.insecure_channel(gateway) as channel,
        frontends_at(gateway) as url,
        browsing(url) as web,
    ):
        answer, waits = GatewayServiceStub(channel).Answer, []
        first = answer.future(AnswerRequest(question="Why?"))
        eventually(lambda: script.count("Generate"))
        with pytest.raises(grpc.RpcError) as refused:
            answer(AnswerRequest(question="Why?"))
        assert dict(refused.value.trailing_metadata())["grpc-retry-pushback-ms"] == "500"
        for stream in (False, True):
            response = web.http.post("/v1/chat/completions", json=body | {"stream": stream})
            assert (response.status_code, response.headers["Retry-After"]) == (429, "1")

        def sleep(seconds):
            waits.append(seconds)
            model.go.set()
            first.result()

        monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=sleep))
        row = '{"id": 1, "question": "Why?"}'
        result = CliRunner().invoke(ask, ["--batch", "-", "--json", "--server", gateway], row)
    assert json.loads(result.stdout)["text"] == "A fact."
    [wait] = waits
    assert 0.5 <= wait <= 1


def test_a_cancelled_call_gives_up_its_place_and_its_work_never_reaches_the_models(script, gateway_address):
    free, dropped, ran = threading.Event(), threading.Event(), []

    async def generate(request, _context):
        try:
            await infer(ran.append, request.question.text)
        except asyncio.CancelledError:
            dropped.set()
            raise

    script.docs, script.before = [Doc("a.md", [Line("A fact.")])], {"Generate": generate}
    with grpc.insecure_channel(gateway_address) as channel, ThreadPoolExecutor(1) as pool:
        busy = threading.Event()
        pool.submit(asyncio.run, infer(lambda: (busy.set(), free.wait(60))))
        try:
            assert busy.wait(60)
            answer = GatewayServiceStub(channel).Answer
            cancelled = answer.future(AnswerRequest(question="Cancelled?"))
            eventually(lambda: script.count("Generate"))
            cancelled.cancel()
            assert dropped.wait(60)
            kept = answer.future(AnswerRequest(question="Kept?"))
            eventually(lambda: script.count("Generate") == 2)
        finally:
            free.set()
        assert kept.result().text == "A fact."
    assert ran == ["Kept?"]
