"""Conversations through the gateway, with real stores and scripted models."""

import asyncio

import pytest

from selfrag import InvalidInputError, NotFoundError, PreconditionError, UnavailableError, limits
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.events_pb2 import RequestFilter, Target
from tests.retrieval.memory.harness import kinds, texts
from tests.support.scripted import Doc, Line

QUESTION = "What is the transfer limit?"


@pytest.fixture
def publish(client, script):
    """Stores a limit as a document, and has the generator repeat it from there."""

    def put(amount, document_id="fees"):
        client.upsert([DocumentInput(id=document_id, text=f"The transfer limit is {amount} euros.")])
        script.docs = [Doc(document_id, [Line(f"It is {amount} euros.")])]

    return put


def sent_to_models(script):
    return " ".join(str(request) for _, request in script.calls)


def test_a_follow_up_gets_the_history_and_the_record_names_its_memories(client, script, publish):
    publish(500)
    chat = client.conversations.create().id
    first = client.answer(QUESTION, conversation_id=chat)
    script.calls.clear()
    client.upsert([DocumentInput(id="hours", text="We open at nine.")])
    script.docs.append(Doc("hours", relevance=0))
    second = client.answer("What is the transfer limit, again?", conversation_id=chat)

    assert 'text: "It is 500 euros."' in sent_to_models(script)
    found = client.conversations.get(chat)
    assert [turn.request_id for turn in found.turns] == [first.request_id, second.request_id]
    [used] = client.get_answer(second.request_id).memories
    assert (kinds([used]), used.request_id, second.continued) == (["answer"], first.request_id, False)
    assert client.answer("And the transfer limit now?", conversation_id=chat).continued


def test_an_answer_from_a_statement_is_unverified_kept_and_deleted_with_it(client, script):
    script.docs, script.from_words = [Doc("")], Line("It ends in 4471.")
    chat = client.conversations.create().id
    statement_id = client.conversations.tell(chat, "My card ends in 4471.")
    answer = client.answer("My card ends in what?", conversation_id=chat)

    assert (answer.outcome, [memory.request_id for memory in answer.memories]) == (
        trace.OUTCOME_UNVERIFIED,
        [statement_id],
    )
    found = client.conversations.get(chat)
    assert (found.turns[1].answer, texts(found.memories, "answer")) == ("It ends in 4471.", [])
    client.conversations.delete_turn(chat, statement_id)
    assert not client.conversations.get(chat).turns


def test_a_corrected_document_overrules_a_remembered_answer(client, script, publish):
    publish(500)
    chat = client.conversations.create().id
    assert client.answer(QUESTION, conversation_id=chat).text == "It is 500 euros."
    assert texts(client.conversations.get(chat).memories, "answer") == [f"{QUESTION} It is 500 euros."]

    publish(300)
    script.calls.clear()
    again = client.answer(QUESTION, conversation_id=chat)
    [citation] = again.segments[0].citations
    assert (citation.version, citation.quote) == (2, "The transfer limit is 300 euros.")
    assert (again.text, again.continued, list(again.memories)) == ("It is 300 euros.", False, [])
    assert "500 euros" not in f"{sent_to_models(script)} {client.conversations.get(chat)}"


def test_the_models_own_words_are_no_support_once_the_document_is_gone(client, publish):
    publish(500)
    chat = client.conversations.create().id
    client.answer(QUESTION, conversation_id=chat)
    client.delete("fees")
    assert client.answer(QUESTION, conversation_id=chat).outcome == trace.OUTCOME_ABSTAINED


def test_one_users_memory_never_reaches_another(client, script, publish):
    publish(500)
    ana, ben = (client.scoped(end_user=name, subject="c-1") for name in ("ana", "ben"))
    hers, his = (user.conversations.create(span_subject=True).id for user in (ana, ben))
    ana.conversations.tell(hers, "My own transfer limit is 4471 euros.")
    ana.answer(QUESTION, conversation_id=hers)

    script.calls.clear()
    answer = ben.answer("What is my own transfer limit?", conversation_id=his)
    assert not answer.memories
    assert "4471 euros" not in f"{answer} {sent_to_models(script)} {ben.conversations.get(his)}"
    assert [conversation.id for conversation in ben.conversations.list()] == [his]
    for other in (ben, ana.scoped(tenant="other"), ana.scoped(collection="other")):
        with pytest.raises(NotFoundError, match="no conversation"):
            other.answer(QUESTION, conversation_id=hers)
        with pytest.raises(NotFoundError, match="no conversation"):
            other.conversations.get(hers)


def test_retries_leave_one_turn_and_their_key_serves_one_conversation(client, publish, monkeypatch):
    def outage(*_arguments):
        raise UnavailableError("the database is unavailable")

    publish(500)
    one, two = (client.conversations.create().id for _ in range(2))
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr("selfrag.retrieval.memory.store.ConversationStore.add", outage)
        client.answer(QUESTION, conversation_id=one, idempotency_key="k")
    ids = {client.answer(QUESTION, conversation_id=one, idempotency_key="k").request_id for _ in range(2)}
    assert [turn.request_id for turn in client.conversations.get(one).turns] == list(ids)
    with pytest.raises(InvalidInputError, match="different request"):
        client.answer(QUESTION, conversation_id=two, idempotency_key="k")


def test_an_answer_stands_when_its_conversation_is_deleted_under_it(client, script, publish):
    publish(500)
    chat = client.conversations.create().id

    async def delete(_request, _context):
        del script.before["JudgeSupport"]
        await asyncio.to_thread(client.conversations.delete, chat)

    script.before["JudgeSupport"] = delete
    assert client.answer(QUESTION, conversation_id=chat).text == "It is 500 euros."
    assert list(client.conversations.list()) == []


@pytest.mark.parametrize("kind", ["request_id", "end_user", "subject", "document_id"])
def test_erasure_reaches_memory_unless_a_hold_stands(client, publish, kind):
    publish(500)
    client = client.scoped(subject="c-1")
    chat = client.conversations.create().id
    request_id = client.answer(QUESTION, conversation_id=chat).request_id
    names = {"request_id": request_id, "end_user": "ana", "subject": "c-1", "document_id": "fees"}
    target, reviewer = Target(**{kind: names[kind]}), client.scoped(end_user="r-7", subject="").audit

    hold = reviewer.place_hold(Target(request_id=request_id), "Case 12")
    with pytest.raises(PreconditionError, match="legal hold"):
        reviewer.erase(target)
    reviewer.release_hold(hold.id)
    assert reviewer.erase(target, dry_run=True).turns == 1
    assert kinds(client.conversations.get(chat).memories) == ["answer"]
    assert reviewer.erase(target).turns == 1
    left = [conversation.turn_count for conversation in client.conversations.list()]
    assert left == ([] if kind in ("end_user", "subject") else [0])


def test_the_record_keeps_what_a_deleted_conversation_was_told(client):
    chat = client.conversations.create().id
    statement_id = client.conversations.tell(chat, "I live in Ghent.")
    client.audit.place_hold(Target(end_user="ana"), "Case 12")
    client.conversations.delete(chat)

    with pytest.raises(NotFoundError):
        client.conversations.get(chat)
    request = client.audit.get_request(statement_id).events[0].event.request
    assert (request.conversation_id, request.statement) == (chat, "I live in Ghent.")
    assert len(client.audit.list_requests(RequestFilter(method="DeleteConversation")).requests) == 1


def test_bad_input_is_refused_and_a_made_up_id_stays_off_the_permanent_record(client):
    chat = client.conversations.create().id
    for text, cause in ((" ", "is empty"), ("a" * (limits.QUESTION_CHARACTERS + 1), "the limit is 4,000")):
        with pytest.raises(InvalidInputError, match=cause):
            client.conversations.tell(chat, text)
    with pytest.raises(NotFoundError, match="no turn"):
        client.conversations.delete_turn(chat, "\x00")
    with pytest.raises(NotFoundError):
        client.conversations.get("zoe@example.org")
    with pytest.raises(NotFoundError):
        client.answer(QUESTION, conversation_id="zoe@example.org")
    assert "zoe@" not in "".join(client.audit.export(omit_text=True))
