"""The values of the metrics, and what spans say of a call."""

import asyncio
import socket
import threading
from contextlib import closing, contextmanager

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from selfrag import Client, DeadlineError, InvalidInputError, UnavailableError
from selfrag.app.embedded import in_background
from selfrag.app.wiring import run
from selfrag.client.topic import group_lag, open_consumer
from selfrag.gateway.metrics import count_events
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import report_gauge
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.events_pb2 import Event, Failure, Request, Result
from selfrag.v1.gateway_pb2 import AnswerRequest, AnswerResponse
from tests.runtime.telemetry.watching import total
from tests.support.scripted import Doc, Line, scripted_gateway
from tests.support.waiting import eventually

CALLS = "rpc_server_call_duration_seconds_count"


@pytest.fixture
def serve(script, tmp_path):
    script.docs = [Doc("a", [Line("One.", support=0.95), Line("Two.", support=0.85)])]

    @contextmanager
    def serving(**settings):
        with scripted_gateway(script, tmp_path, **settings) as address, Client(address) as client:
            client.address = address
            yield client

    return serving


def test_each_answer_counts_once_and_other_traffic_does_not(observe, serve, script):
    seen = observe()
    with serve() as client:
        first = client.answer("Q?", idempotency_key="once", explain=True)
        generated = script.count("Generate")
        page = seen.scrape()
        assert total(page, "gen_ai_client_token_usage_sum", gen_ai_token_type="input") == 10 * generated
        assert total(page, "gen_ai_client_token_usage_sum", gen_ai_token_type="output") == 2 * generated
        steps = [entry.step for entry in first.trace if entry.HasField("step")]
        assert total(page, "selfrag_stage_duration_seconds_count") == len(steps)
        assert total(page, "selfrag_stage_duration_seconds_count", stage="search") == script.count("Search")

        client.answer("Q?", idempotency_key="once")
        list(client.stream_answer("Q?"))
        client.scoped(purpose="PURPOSE_FINETUNE").answer("Q?")
        client.verify("One.")
        script.docs, script.retrieve = [], 0.0
        client.answer("Say hello.")
        script.retrieve = 0.9
        client.answer("Q?")
        page = seen.scrape()
    assert total(page, "selfrag_answers_total") == total(page, "selfrag_answer_duration_seconds_count") == 4
    assert total(page, "selfrag_answers_total", outcome="supported", retrieved="true") == 2
    assert total(page, "selfrag_answers_total", outcome="unverified", retrieved="false") == 1
    assert total(page, "selfrag_abstentions_total", reason="no_passages") == 1
    assert total(page, "selfrag_answer_support_count") == 2
    assert total(page, "selfrag_answer_support_sum") == pytest.approx(2 * 0.85)
    assert total(page, "selfrag_conversation_turns_total") == 0


def test_turns_say_how_they_used_the_conversation(observe):
    seen = observe()

    def count(*after, **answer):
        asked = AnswerRequest(question="And that?", conversation_id="c")
        result = Result(answer=AnswerResponse(outcome="OUTCOME_SUPPORTED", **answer))
        count_events(Event(request=Request(method="Answer", answer=asked)), [Event(result=result), *after])

    count(standalone_question="And that?")
    count(standalone_question="And the fee?", continued=True)
    count(standalone_question="And the fee?", memories=[{"id": "m"}])
    count(Event(failure=Failure(code="ALREADY_EXISTS")), continued=True)
    page, turns = seen.scrape(), "selfrag_conversation_turns_total"
    counts = [total(page, turns, **{label: "true"}) for label in ("rewritten", "continued", "recalled")]
    assert (total(page, turns), counts) == (3, [2, 1, 1])


def test_calls_count_by_status_and_only_the_servers_faults_fail_their_spans(observe, serve, script):
    async def stall(_request, _context):
        await asyncio.sleep(120)

    async def vanish(_request, _context):
        raise UnavailableError("gone")

    seen = observe()
    with serve() as client:
        client.search("Q?")
        with pytest.raises(InvalidInputError):
            client.answer("")
        script.before["Search"] = vanish
        with pytest.raises(UnavailableError):
            client.search("Q?")
        script.before["Search"] = stall
        with closing(Client(client.address, timeout=5)) as hasty, pytest.raises(DeadlineError):
            hasty.search("Q?")
        eventually(lambda: total(seen.scrape(), CALLS, selfrag_public="true") == 4)
        page = seen.scrape()
    for status in ("OK", "INVALID_ARGUMENT", "UNAVAILABLE", "DEADLINE_EXCEEDED"):
        assert total(page, CALLS, selfrag_public="true", rpc_status_code=status) == 1
    seen.stack.close()
    failed = {span.attributes["rpc.status_code"]: span.failed for span in seen.spans if not span.parent_id}
    assert failed == {"OK": False, "INVALID_ARGUMENT": False, "UNAVAILABLE": True, "DEADLINE_EXCEEDED": True}


def test_a_call_that_is_not_sampled_still_has_a_trace_id_on_the_record(observe, serve):
    seen = observe(trace_ratio=0)
    with serve() as client:
        scope = client.audit.get_request(client.answer("Q?").request_id).events[0].event.scope
    seen.stack.close()
    assert (len(scope.trace_id), scope.span_id, seen.spans) == (32, "", [])


def test_answers_and_the_drain_go_on_while_the_collector_never_replies(observe, serve, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        seen = observe(otlp_endpoint=f"http://127.0.0.1:{silent.getsockname()[1]}")
        with serve() as client:
            assert client.answer("Q?").text == "One. Two."
        seen.stack.close()
        assert "flush" in {thread.name for thread in threading.enumerate()}


def test_a_process_with_a_data_folder_reports_its_disk(observe, serve):
    seen = observe()
    with serve(disk_reserve_mb=32):
        eventually(lambda: total(seen.scrape(), "selfrag_disk_free_bytes") > 0)
        eventually(lambda: total(seen.scrape(), "selfrag_disk_reserve_bytes") == 32 * 2**20)


@pytest.mark.slow
def test_the_backlog_shows_while_the_broker_is_down(observe, serve, mock_cluster):
    seen, topic = observe(), mock_cluster.topic()
    mock_cluster.stop()
    with serve(kafka=topic.options()) as client:
        recorded = client.answer("Q?").receipt.sequence
        eventually(lambda: total(seen.scrape(), "selfrag_relay_backlog") == recorded)
        mock_cluster.resume()
        eventually(lambda: total(seen.scrape(), "selfrag_relay_backlog") == 0)


@pytest.mark.slow
def test_lag_is_what_the_group_has_not_committed(topic):
    topic.create()
    topic.write([(0, b"a"), (0, b"b"), (0, b"c"), (1, b"d")], one_by_one=True)
    assert group_lag(topic.settings, topic.name) == 4
    with open_consumer(topic.settings, group_id=topic.name) as consumer:
        consumer.assign([TopicPartition(topic.name, 0)])
        consumer.commit({TopicPartition(topic.name, 0): OffsetAndMetadata(2, "", -1)})
    assert group_lag(topic.settings, topic.name) == 2


def test_a_gauge_that_cannot_be_read_is_absent_and_holds_up_no_scrape(observe):
    seen, go_on = observe(), threading.Event()

    def stuck():
        go_on.wait(120)
        raise UnavailableError("gone")

    reads = [lambda: 7]
    with report_gauge("consumer.lag", lambda: reads[-1]()):
        eventually(lambda: total(seen.scrape(), "selfrag_consumer_lag") == 7)
        reads.append(stuck)
        eventually(lambda: total(seen.scrape(), "selfrag_consumer_lag") is None)
        go_on.set()
        assert [total(seen.scrape(), "selfrag_consumer_lag") for _ in range(2)] == [None, None]


@pytest.mark.slow
def test_the_real_generators_calls_follow_the_genai_conventions(observe, tmp_path):
    seen = observe()
    with (
        in_background(run(Settings(data_dir=tmp_path, listen="127.0.0.1:0"))) as running,
        Client(running.address, timeout=1200) as client,
    ):
        client.upsert([DocumentInput(id="cards", text="The daily limit is 500 euros.")])
        answer = client.answer("What is the daily limit?", plain=True)
        client.answer("What is the daily limit?", plain=True)
        page = seen.scrape()
    seen.stack.close()
    assert [total(page, "selfrag_cache_lookups_total", result=lookup) for lookup in ("miss", "hit")] == [1, 1]
    span, _ = [span for span in seen.spans if "gen_ai.operation.name" in span.attributes]
    model = span.attributes["gen_ai.response.model"].partition("@")[0]
    assert span.name == f"chat {model}" != "chat "
    assert (
        span.attributes.items()
        >= {
            "gen_ai.provider.name": "embedded",
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": answer.usage.input_tokens,
            "gen_ai.usage.output_tokens": answer.usage.output_tokens,
        }.items()
    )
