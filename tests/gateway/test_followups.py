"""Follow-ups that carry their history. tests/memory has those in a kept conversation."""

import pytest

from selfrag import InvalidInputError
from selfrag.generation.followups import with_referent
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.question_pb2 import Turn
from tests.support.scripted import Doc, Line

HISTORY = [
    Turn(role="user", text="How many vacation days do employees get?"),
    Turn(role="assistant", text="15 days"),
]


def test_a_follow_up_is_resolved_and_searched_queries_with_context_the_turns_before(script, client):
    script.docs, script.standalone = [Doc("a", [Line("Yes.")])], "Can vacation days be carried over?"
    answer = client.answer("Can they be carried over?", history=HISTORY)
    assert (answer.text, answer.standalone_question) == ("Yes.", script.standalone)
    [search] = (request for name, request in script.calls if name == "Search")
    assert search.queries == [script.standalone, f"{script.standalone} {HISTORY[0].text}"]


def test_earlier_answers_reach_no_prompt_that_has_passages(script, client):
    script.docs = [Doc("a", [Line("Yes.")])]
    client.answer("Can they be carried over?", history=HISTORY)
    [written] = (request for name, request in script.calls if name == "Generate")
    assert not written.question.history


def test_an_answer_without_retrieval_sees_the_conversation(script, client):
    script.retrieve, script.standalone = 0, "Translate 15 days"
    assert client.answer("Translate that", history=HISTORY).outcome == trace.OUTCOME_UNVERIFIED
    [written] = (request for name, request in script.calls if name == "Generate")
    assert (written.question.text, list(written.question.history)) == ("Translate that", HISTORY)


def test_a_history_and_a_conversation_cannot_both_be_given(client):
    with pytest.raises(InvalidInputError, match="not both"):
        client.answer("Why?", history=HISTORY, conversation_id="0" * 32)


@pytest.mark.parametrize(
    ("referent", "expected"),
    [("vacation days", "Do vacation days expire?"), ("air miles", "Do they expire?")],
)
async def test_a_pronoun_gives_way_only_to_words_of_the_conversation(referent, expected):
    async def resolve(*_):
        return referent

    assert await with_referent("Do they expire?", HISTORY, resolve) == expected
