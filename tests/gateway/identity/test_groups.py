"""A restricted document's words reach nobody outside its groups, by any path."""

import json
from types import SimpleNamespace

import pytest

from selfrag import Client, NotFoundError
from selfrag.app.embedded import in_background
from selfrag.app.wiring import run
from selfrag.record.proof import verify_export
from selfrag.record.signatures import from_pem
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.events_pb2 import Review, Target
from tests.gateway.identity.callers import AUTH, ROOT, create, holder, signed_in, store

SECRET, QUESTION = "zanzibar", "What is the word?"


@pytest.fixture
def case(deployment, root):
    """One answer from an open document, and then one from a restricted document."""
    store(root, deployment.script, "open.md", "commonplace")
    plain = holder(root, "ask").answer(QUESTION).request_id
    store(root, deployment.script, "closed.md", SECRET, allowed_groups=["board", "legal"])
    insider = holder(root, "ask", end_user="ana", groups=["board", "chess"])
    deployment.script.docs[1].relevance = 0
    answer = insider.answer(QUESTION, idempotency_key="once")
    deployment.script.docs[1].relevance = 0.9
    assert SECRET in answer.text
    return SimpleNamespace(plain=plain, closed=answer.request_id, insider=insider)


def readings(client, case):
    """What each call returns, as text."""
    calls = {
        "search": lambda: client.search(QUESTION),
        "list": lambda: list(client.list_documents()),
        "document": lambda: client.get_document("closed.md", 1),
        "recorded answer": lambda: client.get_answer(case.closed, explain=True),
        "retry": lambda: client.answer(QUESTION, idempotency_key="once", explain=True),
        "requests": client.audit.list_requests,
        "request": lambda: client.audit.get_request(case.closed),
        "tail": lambda: list(client.audit.tail(1000)),
        "export": lambda: list(client.audit.export()),
        # Last, since it puts the word on the record itself.
        "verify": lambda: client.verify(f"It is {SECRET}.").segments[0].citations,
    }
    found = {}
    for name, call in calls.items():
        try:
            found[name] = str(call())
        except NotFoundError:
            found[name] = ""
    return found


def test_an_outsider_sees_nothing_that_an_insider_sees(root, case):
    app = holder(root, "ask", "review", delegate=True).scoped(end_user="ana")
    # The insider goes first, and so fills the search cache.
    inside, outside = (
        readings(app.scoped(groups=groups), case) for groups in (["board", "chess"], ["chess"])
    )
    assert [name for name, text in inside.items() if SECRET not in text] == []
    assert [name for name, text in outside.items() if SECRET in text] == []
    assert "commonplace" in outside["search"] and case.plain in outside["requests"]


def test_a_reviewer_needs_one_group_of_each_document_and_not_all_of_the_askers(deployment, root, case):
    lawyer, approval = holder(root, "review", groups=["legal"]), Review(verdict="REVIEW_VERDICT_APPROVED")
    lawyer.audit.review(case.closed, approval)
    store(root, deployment.script, "moves.md", "gambit", allowed_groups=["chess"])
    both = case.insider.answer(QUESTION).request_id
    for call in (lawyer.audit.get_request, lambda request_id: lawyer.audit.review(request_id, approval)):
        with pytest.raises(NotFoundError):
            call(both)
    for reader in (holder(root, "review", groups=["legal", "chess"]), holder(root, "admin")):
        assert reader.audit.get_request(both).summary.answer


def test_an_export_with_requests_withheld_verifies_and_says_that_it_is_partial(root, case):
    audit, keys = holder(root, "review").audit, from_pem(root.audit.status().public_keys)
    for omit_text, whole in ((False, False), (True, True)):
        lines = list(audit.export(omit_text=omit_text))
        verify_export(lines, keys)
        assert json.loads(lines[-1])["checkpoint"]["whole"] is whole
        assert not any(SECRET in line for line in lines)
    assert SECRET not in str(audit.get_request(case.closed, omit_text=True))


def test_erasing_another_document_does_not_open_a_request(root, case):
    root.audit.erase(Target(document_id="open.md"))
    assert SECRET not in "".join(holder(root, "review").audit.export())


def test_a_later_turn_is_as_closed_as_the_answers_before_it(root, case):
    conversation = case.insider.conversations.create().id
    case.insider.answer(QUESTION, conversation_id=conversation)
    root.delete("closed.md")
    later = case.insider.answer("And then?", conversation_id=conversation).request_id
    with pytest.raises(NotFoundError):
        holder(root, "review").audit.get_request(later)
    assert holder(root, "review").audit.get_request(case.insider.answer("And then?").request_id)


def test_an_asker_reads_their_own_record_without_the_reviews(root, case):
    root.audit.review(case.closed, Review(verdict="REVIEW_VERDICT_REJECTED", note="Between us."))
    own = case.insider.audit.get_request(case.closed)
    assert SECRET in own.summary.answer and not own.summary.review
    assert not {"read", "review"} & {logged.event.WhichOneof("payload") for logged in own.events}
    for omit_text in (False, True):
        with pytest.raises(NotFoundError):
            case.insider.audit.get_request(case.plain, omit_text=omit_text)


@pytest.mark.parametrize(("groups", "shown"), [(["legal"], True), (["chess"], False)])
def test_the_console_shows_a_reviewer_what_their_groups_open(deployment, root, case, groups, shown):
    request = f"/requests/{case.closed}"
    with signed_in(deployment.url, create(root, "review", groups=groups).secret) as web:
        web.http.cookies.set("selfrag_identity", "group=board")
        for path in (f"/answers/{case.closed}", request, f"{request}/sources/1", "/export"):
            assert (SECRET in web.http.get(path).text) is shown, path
        assert (case.closed in web.http.get("/requests").text) is shown


@pytest.mark.slow
def test_the_real_models_answer_an_insider_alone_on_postgresql(tmp_path, postgres_url):
    KeyFile(keys_file := tmp_path / "keys.json").create()
    stores = {"data_dir": tmp_path, "database_url": postgres_url, "audit": {"keys_file": keys_file}}
    question, text = "Where will the board meet in May?", "In May the board will meet in Zanzibar."
    with (
        in_background(run(Settings(listen="127.0.0.1:0", auth=AUTH, **stores))) as running,
        Client(running.address, token=ROOT, timeout=1200) as root,
    ):
        holder(root, "ingest").upsert([DocumentInput(id="minutes", text=text, allowed_groups=["board"])])
        insider, outsider = (holder(root, "ask", "review", groups=[group]) for group in ("board", "staff"))
        assert "Zanzibar" in insider.answer(question, conversation_id=insider.conversations.create().id).text
        assert outsider.answer(question).abstention.reason
        assert ["Zanzibar" in "".join(reader.audit.export()) for reader in (insider, outsider)] == [
            True,
            False,
        ]
