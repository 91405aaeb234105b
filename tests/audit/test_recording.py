"""Every decision is an event, and nothing leaves before it is committed."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

import selfrag
from selfrag.audit.service import MIGRATIONS, open_log
from selfrag.audit.store.tables import schema
from selfrag.record.describe import event_detail, event_kind
from selfrag.record.events import new_event
from selfrag.runtime.database import open_database
from selfrag.runtime.settings import Settings
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.events_pb2 import Request, RequestFilter, Result
from selfrag.v1.gateway_pb2 import RATING_UNHELPFUL, AnswerRequest
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub
from selfrag.v1.recorder_pb2 import AppendRequest
from selfrag.v1.scope_pb2 import Scope
from tests.support.scripted import MODEL, Doc, Line, scripted_gateway

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")


def events_of(deployment, request_id):
    return [logged.event for logged in deployment.audit.get_request(request_id).events]


def wait_for_failure(deployment):
    for logged in deployment.audit.tail(100, follow=True):
        if logged.event.HasField("failure"):
            return logged.event.failure
    raise AssertionError


def test_the_migrations_make_the_tables_that_the_code_uses(log):
    engine = open_database(log.settings, "audit", MIGRATIONS)
    with engine.connect() as connection:
        # In PostgreSQL, the register's tables are in the same database.
        own = {"include_name": lambda name, *_: name not in ("stores", "stores_format")}
        context = MigrationContext.configure(connection, opts={"version_table": "audit_format"} | own)
        assert compare_metadata(context, schema) == []
    engine.dispose()


def test_every_step_and_decision_is_an_event_with_rejected_candidates_too(log):
    log.script.docs = [Doc("a", [Line("Wrong.", support=0.01)], version=3)]
    log.script.revision = Line("Right.")
    answer = log.client.scoped(end_user="u", subject="s", labels={"ticket": "7"}).answer("Q?", explain=True)
    events = events_of(log, answer.request_id)
    assert [event_kind(event) for event in events if not event.HasField("decision")] == [
        *("request", "classify", "retrieve", "search", "relevance"),
        *("generate", "utility", "support"),
        *("generate", "utility", "support", "confidence"),
        *("result", "read"),
    ]
    opening = events[0]
    assert (opening.request.answer.question, opening.request.model) == ("Q?", MODEL)
    assert opening.request.policy == answer.policy
    assert (opening.scope.end_user, opening.scope.subject, dict(opening.scope.labels)) == (
        "u",
        "s",
        {"ticket": "7"},
    )
    assert opening.scope.caller == "ipv4:127.0.0.1"
    wrong = next(event.step for event in events if event.step.candidate.text == "Wrong.")
    assert (wrong.prompt_version, wrong.hits[0].document_id, wrong.hits[0].version) == ("1", "a", 3)
    assert log.client.scoped(end_user="u").get_answer(answer.request_id, explain=True) == answer


def test_bodies_hold_no_text_and_no_name(log):
    log.script.docs = [Doc("SECRET.md", [Line("SECRET answer.")], text="SECRET passage.")]
    client = log.client.scoped(
        end_user="SECRET", subject="SECRET", groups=["SECRET"], labels={"SECRET": "SECRET"}
    )
    answer = client.answer(
        "SECRET?", choices=["SECRET 1", "SECRET 2"], where={"SECRET": "SECRET"}, idempotency_key="SECRET"
    )
    client.send_feedback(answer.request_id, comment="SECRET")
    client.verify("SECRET claim.", ["SECRET evidence."])
    client.search("SECRET query")
    log.audit.list_requests(RequestFilter(subject="SECRET", model="SECRET"))
    assert "SECRET" in json.dumps([record.get("text") for record in log.records()])
    for table in schema.tables:
        assert "SECRET" not in repr(
            [
                [bytes(c) if isinstance(c, memoryview) else c for c in row]
                for row in log.sql(f"SELECT * FROM {table}")
            ]
        )


def test_text_with_a_nul_and_line_separators_is_recorded_as_it_was(log):
    question = "a\0b\u2028c\x85d 😀"
    answer = log.ask(question, subject="s\0")
    assert log.audit.get_request(answer.request_id).summary.question == question
    lines = list(log.audit.export(RequestFilter(subject="s\0")))
    assert log.verify("\n".join(lines).splitlines()).texts > 0


def test_the_trace_id_comes_from_traceparent_and_the_caller_cannot_be_forged(embedded):
    with grpc.insecure_channel(embedded.address) as channel:
        request = AnswerRequest(question="Q", scope=Scope(caller="somebody else"))
        metadata = [("traceparent", f"00-{'ab' * 16}-{'cd' * 8}-01")]
        answer = GatewayServiceStub(channel).Answer(request, metadata=metadata)
    *events, _read = events_of(embedded, answer.request_id)
    assert {event.scope.trace_id for event in events} == {"ab" * 16}
    assert events[0].scope.caller == "ipv4:127.0.0.1"


def test_a_streamed_segment_is_on_the_record_before_it_arrives(embedded):
    embedded.script.docs = [Doc("a", [Line("One."), Line("Two.")])]
    go_on = threading.Event()

    async def hold_the_second(request, _context):
        if request.question.prefix:
            await asyncio.to_thread(go_on.wait, 30)

    embedded.script.before["Generate"] = hold_the_second
    stream = embedded.client.stream_answer("Q")
    assert next(stream).segment.text == "One."
    assert "One." in [logged.event.step.candidate.text for logged in embedded.audit.tail(100)]
    go_on.set()
    assert list(stream)[-1].answer.receipt.sequence > 0
    embedded.verify()


def test_nothing_is_answered_or_changed_while_the_log_cannot_be_written(script, tmp_path):
    script.docs = [Doc("a", [Line("One."), Line("Two.")])]
    with scripted_gateway(script, tmp_path, addresses={"audit": "127.0.0.1:1"}) as address:
        client = selfrag.Client(address)
        calls = [
            lambda: client.answer("Q"),
            lambda: next(client.stream_answer("Q")),
            lambda: client.verify("A claim.", ["Evidence."]),
            lambda: client.search("Q"),
            lambda: client.upsert([DocumentInput(id="a", text="b")]),
        ]
        with ThreadPoolExecutor(len(calls)) as pool:
            errors = [future.exception() for future in map(pool.submit, calls)]
    assert {(type(e), str(e)) for e in errors} == {
        (selfrag.UnavailableError, "cannot reach the audit service")
    }


def test_an_error_is_recorded_with_the_steps_before_it(log):
    async def overloaded(*_):
        raise selfrag.OverloadedError("the server is full")

    log.script.before["Generate"] = overloaded
    with pytest.raises(selfrag.OverloadedError):
        log.ask()
    with pytest.raises(selfrag.InvalidInputError):
        log.ask("x" * 5000)
    refused, failed = log.audit.list_requests().requests
    assert (refused.error_code, refused.question) == ("INVALID_ARGUMENT", "")
    assert (failed.error_code, failed.question) == ("RESOURCE_EXHAUSTED", "What is the limit?")
    *before, failure, _read = events_of(log, failed.request_id)
    assert "relevance" in map(event_kind, before)
    assert failure.failure.message == "the server is full"


def test_a_cancellation_is_recorded(embedded):
    embedded.script.docs = [Doc("a", [Line("One."), Line("Two.")])]
    embedded.script.before["Reflect"] = lambda request, _: asyncio.sleep(60 * bool(request.question.prefix))
    stream = embedded.client.stream_answer("Q")
    next(stream)
    stream.close()
    assert wait_for_failure(embedded).code == "CANCELLED"


def test_a_passed_deadline_is_recorded(embedded):
    embedded.script.before["Generate"] = lambda *_: asyncio.sleep(60)
    with selfrag.Client(embedded.address, timeout=5) as client, pytest.raises(selfrag.DeadlineError):
        client.answer("Q")
    assert wait_for_failure(embedded).code == "DEADLINE_EXCEEDED"


def test_a_retry_gets_the_recorded_answer_and_runs_no_model(log):
    first = log.client.answer("Q", idempotency_key="k")
    log.script.docs[0].lines = [Line("Another.")]
    assert log.client.answer("Q", idempotency_key="k") == first
    streamed = list(log.client.stream_answer("Q", idempotency_key="k"))
    assert ([part.segment for part in streamed[:-1]], streamed[-1].answer) == (list(first.segments), first)
    assert log.script.count("Generate") == 1
    with pytest.raises(selfrag.InvalidInputError, match="different request"):
        log.client.answer("Another question", idempotency_key="k")
    for other in ({"tenant": "b"}, {"end_user": "b"}):
        assert log.client.scoped(**other).answer("Q", idempotency_key="k").text == "Another."


def test_requests_that_race_with_one_key_all_get_one_answer(log):
    barrier = asyncio.Barrier(4)
    log.script.before["Generate"] = lambda *_: barrier.wait()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: log.client.answer("Q", idempotency_key="k"), range(4)))
    assert len({answer.request_id for answer in answers}) == 1
    assert [summary.error_code for summary in log.audit.list_requests().requests] == [""]
    events = log.audit.get_request(answers[0].request_id).events
    assert sum(logged.event.read.method == "Answer" for logged in events) == 3


def test_the_same_rating_twice_in_a_row_is_recorded_once(log):
    request_id = log.ask().request_id
    for helpful in (False, False, True, False):
        log.client.send_feedback(request_id, helpful=helpful)
        log.client.get_answer(request_id)
    events = log.audit.get_request(request_id).events
    assert sum(logged.event.HasField("feedback") for logged in events) == 3


def test_a_key_whose_request_failed_can_be_used_again(embedded):
    async def down(*_):
        raise selfrag.UnavailableError("down")

    embedded.script.before["Generate"] = down
    with pytest.raises(selfrag.UnavailableError):
        embedded.client.answer("Q", idempotency_key="k")
    embedded.script.before.clear()
    assert embedded.client.answer("Q", idempotency_key="k").text == "It is 500."


@pytest.mark.parametrize("other", [{"tenant": "b"}, {"end_user": "b"}, {"groups": []}])
def test_an_answer_is_not_found_by_another_tenant_user_or_lesser_groups(embedded, other):
    owner = embedded.client.scoped(end_user="a", groups=["staff"])
    request_id = owner.answer("Q").request_id
    for call in (
        owner.scoped(**other).get_answer,
        lambda request_id: owner.scoped(**other).send_feedback(request_id, helpful=True),
    ):
        with pytest.raises(selfrag.NotFoundError, match="there is no request"):
            call(request_id)


def test_feedback_is_recorded_and_empty_feedback_is_refused(log):
    answer = log.ask()
    receipt = log.client.send_feedback(answer.request_id, helpful=False, comment="Out of date")
    assert receipt.sequence == answer.receipt.sequence + 1
    found = log.audit.get_request(answer.request_id)
    assert (found.summary.rating, found.events[-2].event.feedback.comment) == (
        RATING_UNHELPFUL,
        "Out of date",
    )
    with pytest.raises(selfrag.InvalidInputError, match="needs a rating"):
        log.client.send_feedback(answer.request_id)


def test_replicas_that_append_at_once_make_one_unbroken_chain(log):
    with log.replica() as second, ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: (log.client, second)[n % 2].answer(f"Q{n}"), range(40)))
    proof = log.verify(receipts=[answer.receipt for answer in answers])
    assert (proof.first_sequence, proof.receipts) == (1, 40)
    assert len(log.audit.list_requests().requests) == 40


async def test_an_append_that_is_sent_again_writes_nothing_twice(tmp_path):
    scope = Scope(tenant="t", collection="c")
    opening, result = (
        new_event(scope, "r1", request=Request(method="M")),
        new_event(scope, "r1", result=Result()),
    )
    async with open_log(Settings(data_dir=tmp_path)) as log:
        sends = [([opening], 0), ([opening], 0), ([opening, result], 0), ([result], 1)]
        receipts = [await log.append(AppendRequest(scope=scope, events=e, offset=at)) for e, at in sends]
        assert [receipt.sequence for receipt in receipts] == [1, 1, 2, 2]
        with pytest.raises(selfrag.InvalidInputError, match="earlier events"):
            await log.append(AppendRequest(scope=scope, events=[result], offset=5))


def test_a_change_whose_outcome_is_unknown_still_names_its_documents(embedded):
    # The scripted retrieval service cannot delete, so the call breaks after it has left the gateway.
    with pytest.raises(selfrag.SelfRagError):
        embedded.client.delete("a.md", "b.md")
    changes = [logged.event for logged in embedded.audit.tail(10) if logged.event.HasField("document_change")]
    assert list(map(event_detail, changes)) == ["may have changed a.md", "may have changed b.md"]
