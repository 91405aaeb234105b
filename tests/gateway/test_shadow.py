"""A candidate answers live questions again, and neither callers nor the live figures notice."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from unittest.mock import patch

import pytest

from selfrag import Client, InvalidInputError, NotFoundError, PreconditionError, UnavailableError
from selfrag.app.embedded import in_background, local_gateway
from selfrag.app.wiring import run
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings, load_settings
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.events_pb2 import RequestFilter, Review, Target
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.question_pb2 import Turn
from selfrag.v1.scope_pb2 import PURPOSE_SHADOW
from tests.finetune.curating import Curation
from tests.gateway.identity.callers import AUTH, holder
from tests.retrieval.harness import WordEmbedder
from tests.runtime.telemetry.conftest import observe  # noqa: F401
from tests.runtime.telemetry.watching import total
from tests.support.scripted import Doc, Generation, Line, scripted_server
from tests.support.shadowing import CANDIDATE, LIVE, QUESTION, shadowed
from tests.support.waiting import eventually

YEARS_LATER = time.time() + 1000 * 86_400
TARGETS = {
    "user": lambda _: Target(end_user="ana"),
    "subject": lambda _: Target(subject="customer"),
    "document": lambda _: Target(document_id="policy.md"),
    "request": lambda answer: Target(request_id=answer.request_id),
}


@pytest.fixture
def both(tmp_path):
    with shadowed(tmp_path) as deployment:
        yield deployment


@pytest.fixture
def counted(observe):  # noqa: F811
    """Return a function that gives the count of one result, or of any metric."""
    seen = observe()

    def count(result=None, name="selfrag_shadow_requests_total"):
        return total(seen.scrape(), name, **({"result": result} if result else {}))

    return count


def stall(script, name="Generate"):
    """Make a call wait. Return the events that say that it started, and that let it go on."""
    started, go_on = threading.Event(), threading.Event()

    async def wait(request, context):
        started.set()
        while not go_on.is_set():
            await asyncio.to_thread(go_on.wait, 0.05)

    script.before[name] = wait
    return started, go_on


def first_event(deployment, request_id):
    return deployment.audit.get_request(request_id).events[0].event


@pytest.mark.parametrize("streaming", [False, True])
def test_the_candidate_gets_the_same_request_and_the_caller_the_live_answer(both, streaming):
    client = both.client.scoped(end_user="ana", subject="customer", groups=["hr"], labels={"ticket": "7"})
    options = {
        "history": [Turn(role="user", text="Hello.")],
        "policy": Policy(min_support=0.4),
        "where": {"team": "a"},
        "idempotency_key": "once",
    }
    answer = (
        list(client.stream_answer(QUESTION, **options))[-1].answer
        if streaming
        else client.answer(QUESTION, **options)
    )
    shadow = both.shadow_of(answer)
    assert (answer.text, shadow.answer, shadow.live.answer) == (LIVE, CANDIDATE, LIVE)

    live, repeated = (first_event(both, one.request_id) for one in (answer, shadow))
    live.scope.purpose = PURPOSE_SHADOW
    live.scope.labels["selfrag.source"] = answer.request_id
    live.request.answer.ClearField("idempotency_key")
    assert (repeated.scope, repeated.request) == (live.scope, live.request)
    assert {tuple(asked.scope.groups) for name, asked in both.script.calls if name == "Search"} == {("hr",)}
    assert client.answer(QUESTION, **options).request_id == answer.request_id
    both.verify()


def test_the_policy_fits_the_candidates_own_profile(both):
    both.candidate.small = True
    answer = both.ask()
    assert not answer.policy.extractive
    assert first_event(both, both.shadow_of(answer).request_id).request.policy.extractive


def test_a_shadow_reads_the_conversation_as_it_was_and_adds_nothing_to_it(tmp_path):
    with shadowed(tmp_path, embedder=WordEmbedder(window=400, width=512)) as both:
        client = both.client.scoped(end_user="ana")
        client.upsert([DocumentInput(id="policy.md", text="The limit is 500.")])
        chat = client.conversations.create().id
        for question in (QUESTION, "And what is the limit now?"):
            answer = client.answer(question, conversation_id=chat)
            pair = (answer.request_id, both.shadow_of(answer).request_id)
            live, shadow = (
                [(e.event.step.hits, e.event.step.memories) for e in events if e.event.step.action.kind][:2]
                for events in (both.audit.get_request(request_id).events for request_id in pair)
            )
            assert shadow == live
        [asked] = (request for name, request in both.candidate.calls if name == "Resolve")
        assert [turn.text for turn in asked.question.history] == [QUESTION, LIVE]
        kept = client.conversations.get(chat)
        assert [turn.answer for turn in kept.turns] == [LIVE, LIVE]
        assert CANDIDATE not in str(kept)


def test_a_live_call_cancels_a_shadow_and_does_not_wait_for_it(tmp_path, counted):
    with shadowed(tmp_path, {"max_running": 1}, limits={"max_running": 1}) as both:
        started, go_on = stall(both.candidate)
        first = both.ask()
        assert started.wait(60)
        both.client.get_answer(first.request_id)  # It uses no model, so the shadow goes on.
        assert not both.shadows()
        second = both.ask()
        assert (second.text, both.shadow_of(first).error_code) == (LIVE, "CANCELLED")
        go_on.set()
        assert both.shadow_of(second).answer == CANDIDATE
        eventually(lambda: (counted("cancelled"), counted("answered"), counted()) == (1, 1, 2))


def test_a_busy_gateway_skips_the_shadow(tmp_path, counted):
    with shadowed(tmp_path, {"max_running": 1}) as both, ThreadPoolExecutor(1) as pool:
        started, go_on = stall(both.script, "Search")
        searching = pool.submit(both.client.search, QUESTION)
        assert started.wait(60)
        both.script.before.clear()
        both.ask()
        eventually(lambda: counted("skipped") == 1)
        go_on.set()
        searching.result()
        assert not both.candidate.calls and not both.shadows()


def test_a_shadow_outlives_the_callers_deadline_and_has_its_own(tmp_path):
    remaining = []

    async def note(request, context):
        remaining.append(context.time_remaining())

    with shadowed(tmp_path) as both:
        both.candidate.before["Generate"] = note
        both.shadow_of(both.ask())
    assert remaining == [None]
    with shadowed(tmp_path, timeout_seconds=0.5) as both:
        stall(both.candidate)
        assert both.shadow_of(both.ask()).error_code == "DEADLINE_EXCEEDED"


def test_a_candidate_that_fails_is_on_the_record_and_fails_no_caller(tmp_path, counted):
    async def fail(request, context):
        raise UnavailableError("the model is down")

    with shadowed(tmp_path) as both:
        both.candidate.before["Generate"] = fail
        for _ in range(2):
            answer = both.ask()
            assert (answer.text, both.shadow_of(answer).error_code) == (LIVE, "UNAVAILABLE")
        eventually(lambda: counted("failed") == 2)


def test_a_gateway_that_stops_records_its_shadows_as_cancelled(tmp_path):
    with shadowed(tmp_path) as both:
        started, _ = stall(both.candidate)
        both.ask()
        assert started.wait(60)
    with shadowed(tmp_path) as both:
        assert [shadow.error_code for shadow in both.shadows()] == ["CANCELLED"]


def test_a_shadow_takes_nothing_from_the_tenants_rate(tmp_path, counted):
    # Two calls may be made at once, and a third only 2.5 seconds later.
    with shadowed(tmp_path, limits={"requests_per_second": 0.4}) as both:
        for number in (1, 2):
            assert both.ask().text == LIVE
            eventually(lambda number=number: counted("answered") == number)


def test_only_a_share_of_callers_own_questions_is_shadowed(tmp_path, counted):
    with shadowed(tmp_path, {"share": 0.3}) as both, patch("selfrag.gateway.shadow.random") as draws:
        draws.random.side_effect = [0.3, 0.29, 0, 0]
        both.ask()
        both.ask(purpose="PURPOSE_EVALUATION")
        both.client.verify(LIVE)
        drawn = both.ask()
        both.shadow_of(drawn)
        both.audit.review(drawn.request_id, Review(verdict="REVIEW_VERDICT_CORRECTED", correction="600."))
        assert both.ask().text == "600."
    assert counted() == 1


def test_shadows_stay_out_of_lists_figures_the_queue_corrections_and_curation(tmp_path, counted):
    with shadowed(tmp_path, audit={"review_sample": 1}) as both:
        both.candidate.docs[0].lines[0].support = 0.3
        answer = both.ask(end_user="ana")
        shadow = both.shadow_of(answer)
        for where in (None, RequestFilter(end_user="ana"), RequestFilter(needs_review=True)):
            assert [one.request_id for one in both.audit.list_requests(where).requests] == [answer.request_id]
        assert sum(bucket.questions for bucket in both.audit.statistics()) == 1
        assert counted(name="selfrag_answers_total") == 1
        assert CANDIDATE in "".join(both.audit.export(RequestFilter(end_user="ana")))

        both.audit.review(shadow.request_id, Review(verdict="REVIEW_VERDICT_CORRECTED", correction="600."))
        curation = Curation(both.client, tmp_path)
        assert curation.outputs() == []
        assert both.ask().text == LIVE


def test_a_caller_can_neither_read_a_shadow_nor_pass_for_one(tmp_path):
    with shadowed(tmp_path, auth=AUTH) as both:
        asker = holder(both.client, "ask")
        answer = asker.answer(QUESTION)
        shadow_id = both.shadow_of(answer).request_id
        for call in (
            asker.get_answer,
            asker.audit.get_request,
            lambda i: asker.send_feedback(i, helpful=False),
        ):
            call(answer.request_id)
            with pytest.raises(NotFoundError):
                call(shadow_id)
        with pytest.raises(InvalidInputError, match="only the gateway"):
            both.ask(purpose="PURPOSE_SHADOW")


def test_a_shadow_is_closed_to_whoever_may_not_read_the_live_request(tmp_path):
    with shadowed(tmp_path, embedder=WordEmbedder(window=400), auth=AUTH) as both:
        both.client.upsert([DocumentInput(id="policy.md", text="The limit is 500.", allowed_groups=["hr"])])
        started, go_on = stall(both.candidate, "Resolve")
        answer = holder(both.client, "ask", groups=["hr"]).answer(
            QUESTION, history=[Turn(role="user", text="Hi.")]
        )
        assert started.wait(60)
        both.client.delete("policy.md")  # The shadow's own search now finds nothing restricted.
        go_on.set()
        shadow_id = both.shadow_of(answer).request_id
        assert holder(both.client, "review", groups=["hr"]).audit.get_request(shadow_id).events
        outsider = holder(both.client, "review").audit
        page = outsider.list_requests(RequestFilter(shadow=True))
        assert (list(page.requests), page.withheld) == ([], True)
        with pytest.raises(NotFoundError):
            outsider.get_request(shadow_id)


@pytest.mark.parametrize(
    ("kind", "database"), [*((kind, "sqlite") for kind in TARGETS), ("document", "postgres")]
)
def test_a_shadow_is_held_and_erased_with_the_live_request(tmp_path, request, kind, database):
    options = {}
    if database == "postgres":
        KeyFile(tmp_path / "keys.json").create()
        url = request.getfixturevalue("postgres_url")
        options = {"database_url": url, "audit": {"keys_file": tmp_path / "keys.json"}}
    with shadowed(tmp_path, **options) as both:
        started, go_on = stall(both.candidate, "Resolve")
        client = both.client.scoped(end_user="ana", subject="customer")
        answer = client.answer(QUESTION, history=[Turn(role="user", text="Hi.")])
        assert started.wait(60)
        # The shadow never meets the live answer's document.
        both.script.docs = both.candidate.docs = [Doc("other.md", [Line(CANDIDATE)])]
        go_on.set()
        shadow, target = both.shadow_of(answer), TARGETS[kind](answer)

        hold = both.audit.place_hold(target, "Case 12")
        with pytest.raises(PreconditionError, match=hold.id):
            both.audit.erase(Target(request_id=shadow.request_id))
        both.retain(YEARS_LATER)
        assert both.shadow_of(answer).answer == CANDIDATE

        both.audit.release_hold(hold.id)
        assert both.audit.erase(target).requests == 2
        record = "".join(both.audit.export())
        assert CANDIDATE not in record and QUESTION not in record
        both.verify()


def test_a_shadow_whose_live_request_is_erased_meanwhile_leaves_no_text(tmp_path, counted):
    with shadowed(tmp_path) as both:
        started, go_on = stall(both.candidate)
        both.ask(end_user="ana")
        assert started.wait(60)
        both.audit.erase(Target(end_user="ana"))
        go_on.set()
        eventually(lambda: counted("failed") == 1)
        assert not both.shadows() and QUESTION not in "".join(both.audit.export())


def test_a_server_runs_a_checkpoint_beside_its_own_and_a_single_command_does_not(script, tmp_path):
    script.docs, opened = [Doc("a", [Line(LIVE)])], []

    @asynccontextmanager
    async def open_service(settings):
        opened.append(settings.generation.model)
        yield Generation(script)

    with (
        patch("selfrag.generation.service.open_service", open_service),
        in_background(scripted_server(script)) as address,
    ):
        settings = Settings(
            data_dir=tmp_path,
            listen="127.0.0.1:0",
            addresses={"retrieval": address, "critique": address},
            shadow={"model": "checkpoints/v2", "share": 1},
        )
        with local_gateway(settings):
            assert opened == [None]
        names = ["gateway", "generation", "selection", "audit"]
        with in_background(run(settings, names)) as running, Client(running.address) as client:
            client.answer(QUESTION)
            assert eventually(lambda: client.audit.list_requests(RequestFilter(shadow=True)).requests)
        assert opened == [None, None, "checkpoints/v2"]


@pytest.mark.parametrize(
    ("shadow", "cause"),
    [({"model": "a", "address": "b:1"}, "not both"), ({"share": 10}, "SELFRAG_SHADOW__SHARE")],
)
def test_a_wrong_setting_is_refused_by_name(shadow, cause):
    with pytest.raises(InvalidInputError, match=cause):
        load_settings(shadow=shadow)
