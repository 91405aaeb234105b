"""An answer's confidence, and the threshold below which it is withheld."""

import pytest

from selfrag.algorithm.tokens import Form
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.policy_pb2 import Policy
from tests.support.scripted import AGGREGATOR, Doc, Line

DOCS = {
    "written": (False, Doc("a", [Line("Five.", confidence=0.7)])),
    "written in two sentences": (False, Doc("a", [Line("Five.", confidence=0.7), Line("Each.")])),
    "a fact": (True, Doc("a", [Line("Five.", confidence=0.7)])),
    "a fact that the model would go on from": (
        True,
        Doc("a", [Line("Five.", confidence=0.7), Line("Each.")]),
    ),
    "a quote": (True, Doc("a", quote_confidence=0.7)),
}


@pytest.mark.parametrize("kind", DOCS)
def test_one_threshold_decides_between_answering_and_abstaining(script, client, kind):
    script.small, doc = DOCS[kind]
    script.docs = [doc]
    answer = client.answer("Q", policy=Policy(min_confidence=0.7))
    assert (answer.outcome, answer.confidence) == (trace.OUTCOME_SUPPORTED, 0.7)

    [only] = client.stream_answer("Q", policy=Policy(min_confidence=0.95))
    assert only.answer.abstention.reason == trace.ABSTENTION_REASON_NOT_USEFUL
    assert not only.answer.HasField("confidence")


def test_a_verdict_below_the_threshold_is_left_out(script, client):
    script.small, script.form, script.verdict = True, Form.VERDICT, Line("No.", confidence=0.7)
    script.docs = [Doc("a", text="Gifts are not allowed.", quote_confidence=0.9)]
    answer = client.answer("May I?", policy=Policy(min_confidence=0.8))
    assert (answer.text, answer.confidence) == ("Gifts are not allowed.", 0.9)


def test_an_abstention_shows_the_nearest_text_and_does_not_say_that_there_is_no_answer(script, client):
    script.small, script.docs = True, [Doc("a", text="Leave is paid.")]
    answer = client.answer("Q")
    assert answer.text == "I could not find an answer that I am confident of."
    assert [passage.text for passage in answer.abstention.nearest] == ["Leave is paid."]


def test_the_record_holds_the_confidence_with_its_signals_and_its_aggregator(script, client):
    script.docs = [Doc("a", [Line("Five.", confidence=0.7)])]
    answer = client.answer("Q")
    events = client.audit.get_request(answer.request_id, omit_text=True).events
    [step] = (logged.event.step for logged in events if logged.event.step.HasField("confidence"))
    assert (step.confidence, dict(step.signals), step.aggregator) == (0.7, {"scripted": 0.7}, AGGREGATOR)
    assert client.get_answer(answer.request_id).confidence == 0.7


@pytest.mark.parametrize(
    "options",
    [{"plain": True}, {"policy": "paper"}, {"policy": Policy(retrieval_mode="RETRIEVAL_MODE_NEVER")}],
)
def test_an_answer_that_no_critic_checked_has_no_confidence(script, client, options):
    script.docs = [Doc("a", [Line("Five.")])]
    answer = client.answer("Q", **options)
    assert (len(answer.segments), answer.HasField("confidence")) == (1, False)


def test_min_utility_still_withholds_a_quote(script, client):
    script.small, script.docs = True, [Doc("a", quote_confidence=0.6)]
    assert client.answer("Q", policy=Policy(min_utility=0)).segments
    assert client.answer("Q", policy=Policy(min_utility=0.4)).outcome == trace.OUTCOME_ABSTAINED


def test_no_critic_is_asked_about_an_answer_that_the_generator_doubts(script, client):
    script.docs = [Doc("a", [Line("Five.", sequence=0.5, believed=0.5)])]
    assert client.answer("Q", policy=Policy(allow_quotes=False)).outcome == trace.OUTCOME_ABSTAINED
    assert script.count("JudgeUtility") == script.count("JudgeSupport") == script.count("Aggregate") == 0
    assert client.answer("Q", policy=Policy(min_conviction=0.2)).text == "Five."
