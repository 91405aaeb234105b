"""Text that one turn repeats from another never counts as support, and is erased with its source."""

import pytest

from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.events_pb2 import Target
from selfrag.v1.policy_pb2 import Policy
from tests.support.scripted import Doc, Line

QUESTION = "What is the transfer limit?"
STATEMENTS = Doc("", relevance=0)


@pytest.fixture
def chat(client, script):
    client.upsert([DocumentInput(id="fees", text="The transfer limit is 500 euros.")])
    script.docs = [Doc("fees", [Line("It is 500 euros.")]), STATEMENTS]
    return client.conversations.create().id


def test_an_answer_from_the_user_s_words_is_one_unverified_segment(client, script, chat):
    script.docs, script.from_words = [Doc(""), Doc("fees", relevance=0)], Line("It ends in 4471.")
    client.conversations.tell(chat, "My card ends in 4471 and my limit is 9000.")
    [segment] = client.answer("My card ends in what?", conversation_id=chat).segments
    assert (segment.outcome, list(segment.citations)) == (trace.OUTCOME_UNVERIFIED, [])
    assert script.count("Generate") == 1


def test_a_turn_s_words_are_not_on_the_record_of_the_next(client, chat):
    client.conversations.tell(chat, "My card number is 4471 9921.")
    later = client.answer(QUESTION, conversation_id=chat)
    assert "4471 9921" not in str(client.audit.get_request(later.request_id))


@pytest.mark.parametrize("name", ["Zed Quill", "Zed", "Will", "Doe", "Can", "Transfield"])
def test_erasing_a_document_reaches_a_follow_up_that_was_resolved_with_its_words(client, script, chat, name):
    client.upsert([DocumentInput(id="case", text=f"The witness is {name}.")])
    script.docs = [Doc("case", [Line(f"{name}.")]), Doc("fees", relevance=0), STATEMENTS]
    client.answer("Who is the witness?", conversation_id=chat)
    script.docs = [Doc("case", relevance=0), Doc("fees", [Line("500 euros.")]), STATEMENTS]
    script.standalone = f"What is the transfer limit of {name}?"
    later = client.answer("What is his transfer limit?", conversation_id=chat, explain=True)
    assert later.standalone_question == script.standalone

    client.audit.erase(Target(document_id="case"), reason="asked")
    kept = str(client.audit.get_request(later.request_id)) + str(client.conversations.get(chat))
    assert name.split()[-1] not in kept


def test_a_retry_does_not_bring_a_deleted_turn_back(client, chat):
    answer = client.answer(QUESTION, conversation_id=chat, idempotency_key="k")
    client.conversations.delete_turn(chat, answer.request_id)
    assert client.answer(QUESTION, conversation_id=chat, idempotency_key="k") == answer
    assert not client.conversations.get(chat).turns


def test_an_answer_with_an_unsupported_sentence_is_withheld(client, script, chat):
    script.docs[0].lines = [Line("It is 500 euros."), Line("It doubles in May.", support=0)]
    assert (
        len(client.answer(QUESTION, conversation_id=chat, policy=Policy(allow_unsupported=True)).segments)
        == 2
    )
    assert [turn.withheld for turn in client.conversations.get(chat).turns] == [True]
