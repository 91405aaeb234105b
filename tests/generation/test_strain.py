"""A server that is down, overloaded, too small or wrongly named gives a clear error, and never an answer."""

import asyncio
import contextlib
import itertools
import socket
import threading

import grpc
import pytest

from selfrag import Client, errors
from selfrag.generation.engine import Chat
from selfrag.generation.servers import remote as remote_module
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub
from tests.support.checkpoints import table_model
from tests.support.engines import engine_for, remote
from tests.support.real_servers import llama_server
from tests.support.scripted import Doc, Script, scripted_gateway
from tests.support.serving import HttpError, serving
from tests.support.stand_ins import TextOnlyChat, Tgi, Vllm

pytestmark = pytest.mark.slow

SECRET = "Zoë's diagnosis"
STAND_INS = {"tgi": Tgi, "vllm": Vllm, "openai": TextOnlyChat}


@pytest.fixture(params=STAND_INS)
def server(request):
    with serving(STAND_INS[request.param](table_model())) as stand_in:
        stand_in.generation = remote(request.param, stand_in.url, retry_seconds=0.2)
        yield stand_in


@pytest.fixture
def refusal(tmp_path):
    """Start the product, let `strike` break its server, and return the error that is on record."""

    def ask(generation, strike=lambda: None, question=f"What is {SECRET}?", timeout=60):
        with (
            scripted_gateway(
                Script([Doc("a")]), tmp_path, ("retrieval", "critique"), generation=generation
            ) as address,
            Client(address, timeout=timeout) as client,
        ):
            strike()
            with pytest.raises(errors.SelfRagError) as caught:
                next(client.stream_answer(question))
            assert client.audit.list_requests().requests[0].error_code == caught.value.code
        assert SECRET not in str(caught.value)
        assert "\n" not in str(caught.value)
        return caught.value

    return ask


def fail(server, status, kind, times=None):
    """Make generations fail, with an explanation that quotes the prompt."""
    calls = itertools.count()

    def before():
        if times is None or next(calls) < times:
            raise HttpError(status, {"error": f"Cannot do\n{SECRET}", "error_type": kind})

    server.before = before


@pytest.mark.parametrize(
    "status, kind, expected, words",
    [
        (429, "overloaded", errors.OverloadedError, "is overloaded"),
        (424, "generation", errors.UnavailableError, "failed while generating"),
        (500, "incomplete_generation", errors.UnavailableError, "failed while generating"),
        (422, "validation", errors.PreconditionError, "selfrag doctor"),
    ],
)
def test_a_servers_error_becomes_a_status_that_names_the_cause(
    server, refusal, status, kind, expected, words
):
    error = refusal(server.generation, lambda: fail(server, status, kind))
    assert (type(error), words in str(error)) == (expected, True)


def test_overload_is_reported_as_such_before_the_deadline_passes(tgi, refusal):
    generation = remote("tgi", tgi.url, retry_seconds=3600)
    error = refusal(generation, lambda: fail(tgi, 429, "overloaded"), timeout=6)
    assert isinstance(error, errors.OverloadedError)


def test_a_reply_that_breaks_off_is_no_answer(server, refusal):
    def strike():
        server.rewrite = lambda events: itertools.islice(events, 1)

    assert "broke off" in str(refusal(server.generation, strike))


def test_an_error_in_mid_stream_is_no_answer(server, refusal):
    def strike():
        server.rewrite = lambda events: iter([next(events), {"error": SECRET, "error_type": "generation"}])

    assert isinstance(refusal(server.generation, strike), errors.UnavailableError)


@pytest.mark.parametrize("backend", ["llamacpp", "openai"])
def test_a_real_server_that_is_too_small_and_then_down(backend, refusal):
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(llama_server(table_model(), "--ctx-size", "1024", "--parallel", "1"))
        error = refusal(remote(backend, url), question=f"{SECRET} " * 240)
        assert (type(error), "larger window" in str(error)) == (errors.InvalidInputError, True)
        error = refusal(remote(backend, url), stack.close)
        assert (type(error), "cannot reach" in str(error)) == (errors.UnavailableError, True)


@pytest.mark.parametrize("backend", ["tgi", "vllm", "llamacpp", "openai"], indirect=True)
async def test_a_prompt_that_the_server_finds_too_long_is_named_as_such(backend):
    async with engine_for(backend) as engine:
        with pytest.raises(errors.InvalidInputError, match="too long"):
            await engine.complete(Chat("word " * 3000), 1)


@pytest.mark.parametrize("backend", ["tgi", "vllm", "llamacpp", "openai"])
async def test_a_server_that_is_down_is_named(backend):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        async with engine_for(remote(backend, f"http://{address}")) as engine:
            with pytest.raises(
                errors.UnavailableError, match=f"cannot reach the {backend} server at {address}"
            ):
                await engine.describe()


@pytest.mark.parametrize("backend", ["tgi", "vllm"])
async def test_the_wrong_backend_for_a_server_is_named(backend, table_llama):
    async with engine_for(remote(backend, table_llama)) as engine:
        with pytest.raises(errors.PreconditionError, match="SELFRAG_GENERATION__BACKEND"):
            await engine.describe()


async def test_a_passing_overload_is_waited_out(server):
    async with engine_for(server.generation | {"retry_seconds": 60}) as engine:
        await engine.describe()
        fail(server, 429, "overloaded", times=3)
        assert (await engine.complete(Chat("Well?"), 2)).text == "Yes!"


async def test_calls_go_out_together_up_to_the_bound(server):
    trio, inside, peaks = threading.Barrier(3, timeout=60), [], []

    def before():
        inside.append(None)
        peaks.append(len(inside))
        trio.wait()
        inside.pop()

    async with engine_for(server.generation | {"max_concurrency": 3}) as engine:
        await engine.describe()
        server.before = before
        await asyncio.gather(*(engine.complete(Chat("Well?"), 1) for _ in range(9)))
    assert max(peaks) == 3


async def test_a_server_that_hangs_is_given_up_on(server):
    released = threading.Event()
    async with engine_for(server.generation | {"timeout_seconds": 2}) as engine:
        await engine.describe()
        server.before = released.wait
        with pytest.raises(errors.DeadlineError, match="did not answer in 2 seconds"):
            await engine.complete(Chat("Well?"), 1)
    released.set()


def test_the_server_is_stopped_when_the_caller_leaves(server, tmp_path):
    begun, script = threading.Event(), Script([Doc("a")])

    def stall(_events):
        begun.set()
        while not server.dropped.wait(0.01):
            yield None

    with (
        scripted_gateway(
            script, tmp_path, ("retrieval", "critique"), generation=server.generation
        ) as address,
        grpc.insecure_channel(address) as channel,
    ):
        server.rewrite = stall
        call = GatewayServiceStub(channel).Answer.future(AnswerRequest(question="Well?"))
        assert begun.wait(60)
        assert not server.dropped.is_set()
        call.cancel()
        assert server.dropped.wait(60)


async def test_a_model_that_is_swapped_behind_the_address_is_noticed(tgi, monkeypatch):
    monkeypatch.setattr(remote_module, "REFRESH_SECONDS", 0)
    async with engine_for(remote("tgi", tgi.url)) as engine:
        assert (await engine.describe()).model == "org/served@abc123"
        tgi.revision = "def456"
        assert (await engine.describe()).model == "org/served@def456"


async def test_a_server_that_comes_back_with_a_lower_limit_is_probed_again(tgi):
    async with engine_for(remote("tgi", tgi.url)) as engine:
        await engine.describe()
        tgi.max_top = 5
        with pytest.raises(errors.PreconditionError):
            await engine.complete(Chat("Well?"), 1)
        assert len((await engine.complete(Chat("Well?"), 1)).first) == 5
