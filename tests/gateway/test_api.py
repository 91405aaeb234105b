import asyncio
import threading
from contextlib import closing

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from selfrag import (
    Client,
    DeadlineError,
    InvalidInputError,
    OverloadedError,
    SelfRagError,
    UnavailableError,
    limits,
)
from selfrag.app.embedded import in_background
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.question_pb2 import Turn
from selfrag.v1.selection_pb2 import SelectRequest
from selfrag.v1.selection_pb2_grpc import SelectionServiceStub
from tests.support.scripted import SCRIPTED, Doc, Line, Script, scripted_gateway, scripted_server

# Only a failing test waits this long.
PATIENCE = 30


@pytest.fixture(autouse=True)
def _two_sentences(script):
    script.docs = [Doc("a", [Line("One fact."), Line("Another fact.", support=0.6), Line("A lie.", 0.01)])]


@pytest.fixture
def channel(gateway_address):
    with grpc.insecure_channel(gateway_address) as opened:
        yield opened


class Stall:
    """Holds up the generator from the answer's second segment on, until it is released or cancelled."""

    def __init__(self, script):
        self.reached, self.released, self.cancelled = (threading.Event() for _ in range(3))
        script.before["Generate"] = self

    async def __call__(self, request, context):
        if request.question.prefix:
            self.reached.set()
            try:
                await asyncio.to_thread(self.released.wait, PATIENCE)
            except asyncio.CancelledError:
                self.cancelled.set()
                self.released.set()
                raise


def test_a_wrong_request_is_invalid_argument_before_any_model_runs(script, channel):
    turn = {"role": "user", "text": "x"}
    cases = [
        ({"question": " \n\u200b"}, "the question is empty"),
        ({"question": "😀" * 4_001}, "4,001 characters, and the limit is 4,000"),
        ({"history": [turn] * 101}, "101 turns"),
        ({"history": [turn | {"text": "x" * 200_001}]}, "200,001 characters"),
        ({"history": [turn | {"role": "system"}]}, "not 'system'"),
        ({"choices": ["yes"]}, "two or more choices"),
        ({"choices": ["Yes", " yes", "no"]}, "all different"),
        ({"choices": ["yes", ""]}, "a choice is empty"),
        ({"choices": ["yes", "x" * 501]}, "501 characters"),
        ({"choices": list(map(str, range(27)))}, "27 choices"),
        ({"scope": {"tenant": "../other"}}, "the tenant name"),
        ({"scope": {"collection": "c" * 64}}, "the collection name"),
        ({"scope": {"labels": dict.fromkeys(map(str, range(33)), "")}}, "33 labels"),
        ({"scope": {"groups": ["g"] * 501}}, "501 groups"),
        ({"scope": {"subject": "x" * 1_001}}, "1,001 characters"),
        ({"policy": {"preset": "lax"}}, "no policy preset 'lax'"),
        ({"policy": {"beam_width": 0}}, "beam_width must be from 1 to 8"),
        ({"policy": {"retrieval_mode": 9}}, "retrieval_mode cannot be 9"),
        ({"strategy": 9}, "no strategy 9"),
    ]
    for fields, message in cases:
        with pytest.raises(grpc.RpcError) as raised:
            GatewayServiceStub(channel).Answer(AnswerRequest(**{"question": "Why?"} | fields))
        assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT, message
        assert message in raised.value.details()
    assert script.calls == []


def test_a_request_at_the_limits_is_answered(client):
    history = [Turn(role="user", text="x" * 2_000)] * 100
    assert client.answer("😀" * 4_000, history=history).outcome == trace.OUTCOME_SUPPORTED


def test_an_oversized_message_is_resource_exhausted(client):
    with pytest.raises(OverloadedError):
        client.answer("x" * (limits.MESSAGE_BYTES + 1))


def test_the_scope_reaches_every_service_with_its_defaults_filled_in(script, client):
    client.scoped(end_user="ann", subject="c7", labels={"ticket": "1"}).answer("Why?")
    seen = {
        (r.scope.tenant, r.scope.collection, r.scope.end_user, r.scope.subject, r.scope.labels["ticket"])
        for _, r in script.calls
    }
    assert seen == {("default", "default", "ann", "c7", "1")}


def test_a_segment_is_sent_before_the_next_is_written_and_the_answer_repeats_them(script, client):
    stall, stream = Stall(script), client.stream_answer("Why?")
    first = next(stream)
    assert stall.reached.wait(PATIENCE)
    assert script.count("JudgeSupport") == 1
    stall.released.set()
    second, last = stream
    assert [first.segment, second.segment] == list(last.answer.segments)
    assert last.answer.text == "One fact. Another fact."


def test_closing_a_stream_cancels_the_work_behind_it(script, client):
    stall = Stall(script)
    with closing(client.stream_answer("Why?")) as stream:
        next(stream)
        assert stall.reached.wait(PATIENCE)
    assert stall.cancelled.wait(PATIENCE)


def test_the_callers_deadline_is_passed_down(script, client):
    remaining = []

    async def note(request, context):
        remaining.append(context.time_remaining())

    script.before = dict.fromkeys(["Search", "Generate", "JudgeSupport"], note)
    client.answer("Why?")
    # The client allows 60 seconds, which gRPC rounds up. The server's own default is 300.
    assert remaining
    assert all(0 < seconds < 70 for seconds in remaining)


def test_a_passed_deadline_is_an_error_and_stops_the_work(script, gateway_address):
    stall = Stall(script)
    with Client(gateway_address, timeout=1) as hasty, pytest.raises(DeadlineError):
        hasty.answer("Why?")
    assert not stall.reached.is_set() or stall.cancelled.wait(PATIENCE)


@pytest.mark.parametrize(
    "call",
    [
        "JudgeForm",
        "Reword",
        "Search",
        "JudgeRelevance",
        "Generate",
        "JudgeUtility",
        "JudgeSupport",
        "Aggregate",
    ],
)
def test_a_service_that_raises_gives_its_status_and_no_segment(script, client, call):
    for error, kind in [(OverloadedError("full"), OverloadedError), (ValueError("bug"), SelfRagError)]:

        async def fail(request, context, error=error):
            raise error

        script.before[call] = fail
        with pytest.raises(SelfRagError) as raised:
            next(client.stream_answer("Why?"))
        assert type(raised.value) is kind


def test_a_failure_in_mid_answer_ends_the_stream_with_its_status_and_no_answer(script, client):
    async def fail(request, context):
        if request.question.prefix:
            raise UnavailableError("the model's server went away")

    script.before["Generate"] = fail
    stream = client.stream_answer("Why?")
    assert next(stream).segment.text == "One fact."
    with pytest.raises(UnavailableError, match="went away"):
        next(stream)


@pytest.mark.parametrize("name", [*SCRIPTED, "selection"])
def test_a_service_that_is_down_is_unavailable_and_named(script, tmp_path, name):
    with in_background(scripted_server(Script())) as stopped:
        pass
    with (
        scripted_gateway(script, tmp_path, addresses={name: stopped}) as address,
        Client(address) as client,
        pytest.raises(UnavailableError, match=f"cannot reach the {name} service"),
    ):
        client.answer("Why?")


def test_health_and_reflection_show_the_public_services_alone(channel):
    for service in ("", "selfrag.v1.GatewayService", "selfrag.v1.DocumentService"):
        assert (
            HealthStub(channel).Check(HealthCheckRequest(service=service)).status
            == HealthCheckResponse.SERVING
        )
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert {"selfrag.v1.GatewayService", "selfrag.v1.DocumentService"} <= set(reflected.get_services())
    assert "selfrag.v1.SelectionService" not in reflected.get_services()
    assert reflected.FindFileContainingSymbol("selfrag.v1.AnswerRequest").name == "selfrag/v1/gateway.proto"
    with pytest.raises(grpc.RpcError) as raised:
        SelectionServiceStub(channel).Select(SelectRequest())
    assert raised.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_verify_judges_each_sentence_and_the_weakest_counts(script, client):
    result = client.verify(
        "One fact. Another fact. A lie.", ["Some evidence."], policy=Policy(support_threshold=0.7)
    )
    assert [(segment.support, segment.outcome, len(segment.citations)) for segment in result.segments] == [
        (0.9, trace.OUTCOME_SUPPORTED, 1),
        (0.6, trace.OUTCOME_PARTIALLY_SUPPORTED, 1),
        (0.01, trace.OUTCOME_UNSUPPORTED, 0),
    ]
    assert (result.support, result.supported) == (0.01, False)
    assert result.segments[0].citations[0].document_id == "0"
    assert script.count("Search") == 0


def test_verify_searches_the_collection_only_when_no_evidence_is_given(client):
    assert client.verify("One fact.").segments[0].citations[0].document_id == "a"
    assert not client.verify("One fact.", []).supported


def test_verify_refuses_what_is_past_its_limits(client):
    cases = [
        ("", ["e"], "the text is empty"),
        ("?!", ["e"], "no words"),
        ("x" * 20_001, ["e"], "20,001 characters"),
        ("It is so. " * 201, ["e"], "201 sentences"),
        ("Fine.", ["e"] * 101, "101 texts"),
        ("Fine.", ["e" * 200_001], "200,001 characters"),
    ]
    for text, evidence, message in cases:
        with pytest.raises(InvalidInputError, match=message):
            client.verify(text, evidence)
