"""Short answers: how they are completed, doubted and put in context."""

import pytest

from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.policy_pb2 import Policy
from tests.support.scripted import Doc, Line

SOURCE = "The bridge was opened in the early 1970s by the mayor."


def test_a_fragment_is_completed_before_it_is_judged_and_its_draft_is_kept(script, client):
    script.docs = [Doc("a", [Line("1970s", fragment=True)])]
    script.completions, script.joint = {"1970s": "early 1970s"}, Line("early 1970s", support=0.7)
    answer = client.answer("When?", explain=True)
    [segment] = answer.segments
    assert (segment.text, segment.claim, segment.support) == ("early 1970s", "early 1970s", 0.7)
    assert [entry.step.candidate.draft for entry in answer.trace if entry.step.candidate.id] == ["1970s"]


def test_a_doubtful_fragment_is_followed_by_the_sentence_that_it_cites(script, client):
    script.docs = [Doc("a", [Line("1970s", fragment=True, support=0.4)], text=SOURCE)]
    *streamed, last = client.stream_answer("When?")
    assert [part.segment for part in streamed] == list(last.answer.segments)
    assert (last.answer.text, last.answer.outcome) == (f"1970s. {SOURCE}", trace.OUTCOME_PARTIALLY_SUPPORTED)
    assert last.answer.segments[1].citations[0].quote == SOURCE
    assert client.answer("When?", policy=Policy(allow_quotes=False)).text == "1970s"


def test_a_sure_fragment_stands_alone(script, client):
    script.docs = [Doc("a", [Line("1970s", fragment=True, sequence=0.95)], text=SOURCE)]
    assert client.answer("When?").text == "1970s"


def test_no_critic_is_asked_about_an_answer_that_the_generator_doubts(script, client):
    script.docs = [Doc("a", [Line("Five.", sequence=0.5, believed=0.5)])]
    assert client.answer("Q").outcome == trace.OUTCOME_ABSTAINED
    assert script.count("JudgeUtility") == script.count("JudgeSupport") == 0
    assert client.answer("Q", policy=Policy(min_conviction=0.2)).text == "Five."


@pytest.mark.parametrize(("useful", "answered"), [(0.9, True), (0.6, False)])
def test_a_barely_relevant_passage_needs_a_sure_answer(script, client, useful, answered):
    script.docs = [Doc("a", [Line("Five.", useful=useful)], relevance=0.01)]
    assert (client.answer("Q").text == "Five.") is answered


@pytest.mark.parametrize(("useful", "answered"), [(0.9, True), (0.6, False)])
def test_so_does_a_passage_that_is_tried_after_likelier_ones_failed(script, client, useful, answered):
    script.docs = [Doc("a", [Line("Nine.", support=0)]), Doc("b", [Line("Five.", useful=useful)])]
    assert (client.answer("Q").text == "Five.") is answered


@pytest.mark.parametrize(("useful", "expected"), [(0.5, "Alone."), (0.9, "Together.")])
def test_a_joint_candidate_ends_the_search_only_if_it_is_sure(script, client, useful, expected):
    script.docs, script.joint = [Doc("a", [Line("Alone.")]), Doc("b")], Line("Together.", useful=useful)
    assert client.answer("Q").text == expected
