"""The forms of an answer, with a small generator: facts, verdicts, parts and replies."""

import pytest

from selfrag.algorithm.tokens import Form
from selfrag.v1 import audit_pb2 as audit
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import GAP_KIND_UNANSWERED_PART
from selfrag.v1.policy_pb2 import RETRIEVAL_MODE_ALWAYS, Policy
from tests.support.scripted import Doc, Line

LEAVE, GIFTS = "Staff get 20 days of leave.", "Gifts are not allowed."
BOTH = "How much leave do I get and may I take gifts?"


@pytest.fixture(autouse=True)
def _small_generator_and_exact_replay(script, client):
    script.small = True
    yield
    assert {replayed.result for replayed in client.audit.replay()} == {audit.REPLAY_RESULT_IDENTICAL}


def leave(*lines):
    return Doc("leave", list(lines), text=LEAVE, named="leave", quote_confidence=0.8)


def gifts(**changes):
    return Doc("gifts", **{"text": GIFTS, "named": "gifts", "quote_confidence": 0.7} | changes)


def test_a_sure_fact_stands_alone_and_cites_its_sentence(script, client):
    script.docs = [leave(Line("20 days", confidence=0.9), Line("Staff get 20 days."))]
    answer = client.answer("How much leave?")
    [segment] = answer.segments
    assert (answer.text, answer.form, answer.confidence) == ("20 days", trace.FORM_FACT, 0.9)
    assert (segment.quoted, [citation.quote for citation in segment.citations]) == (False, [LEAVE])


def test_a_fact_is_written_from_the_quote_and_checked_against_its_passage(script, client):
    text = f"{LEAVE} Ask your manager."
    script.docs = [Doc("leave", [Line("20 days", confidence=0.9)], text=text, search_score=1), Doc("far")]
    assert client.answer("How much leave?").text == "20 days"
    calls = dict(script.calls)
    read = [[p.text for p in calls[name].passages] for name in ("JudgeRelevance", "Generate", "JudgeSupport")]
    assert read == [[text], [LEAVE], [text]]


@pytest.mark.parametrize("doubt", [{"confidence": 0.5}, {"support": 0.3}, {"support": 0}, {"useful": 0}])
def test_a_doubtful_fact_gives_way_to_its_source(script, client, doubt):
    script.docs = [leave(Line("20 days", **doubt))]
    answer = client.answer("How much leave?")
    [segment] = answer.segments
    assert (answer.text, answer.outcome, answer.confidence) == (LEAVE, trace.OUTCOME_SUPPORTED, 0.8)
    assert (segment.quoted, [citation.quote for citation in segment.citations]) == (True, [LEAVE])


def test_the_policy_says_how_sure_a_fact_must_be(script, client):
    script.docs = [leave(Line("20 days", confidence=0.5))]
    assert client.answer("How much leave?", policy=Policy(sure_confidence=0.5)).text == "20 days"


def test_an_explanation_is_quoted_with_no_call_to_the_generator_or_the_support_critic(script, client):
    script.form, script.docs = Form.EXPLANATION, [leave(Line("20 days"))]
    assert client.answer("Why leave?").text == LEAVE
    assert script.count("Generate") == script.count("JudgeSupport") == 0
    assert client.answer("Why leave?", policy=Policy(fact_threshold=0)).text == "20 days"


@pytest.mark.parametrize("policy", [Policy(extractive=False), Policy(allow_quotes=False)])
def test_a_policy_can_have_a_small_generator_write(script, client, policy):
    script.form, script.docs = Form.EXPLANATION, [leave(Line("To rest."))]
    assert client.answer("Why leave?", policy=policy).text == "To rest."


def test_a_policy_can_have_a_capable_generator_quote(script, client):
    script.small, script.form, script.docs = False, Form.EXPLANATION, [leave(Line("To rest."))]
    assert client.answer("Why leave?").text == "To rest."
    assert client.answer("Why leave?", policy=Policy(extractive=True)).text == LEAVE


def test_a_closed_question_gets_a_choice_and_never_a_quote(script, client):
    script.docs = [leave(Line("yes", choice=0))]
    assert client.answer("Is there leave?", choices=["yes", "no"]).text == "yes"
    assert script.count("JudgeForm") == script.count("Quote") == 0


def test_a_verdict_comes_before_the_rule_that_it_was_judged_against(script, client):
    script.form, script.docs, script.verdict = Form.VERDICT, [gifts()], Line("No.")
    answer = client.answer("May I take gifts?")
    assert (answer.text, answer.form) == (f"No.\n\n{GIFTS}", trace.FORM_VERDICT)
    assert (answer.outcome, answer.confidence) == (trace.OUTCOME_SUPPORTED, 0.7)
    assert [(s.quoted, s.citations[0].quote) for s in answer.segments] == [(False, GIFTS), (True, GIFTS)]
    judged = {(sent.claim, sent.within[0].quote) for name, sent in script.calls if name == "JudgeSupport"}
    assert judged == {("May I take gifts? Yes.", GIFTS), ("May I take gifts? No.", GIFTS)}
    assert script.count("Generate") == 0


@pytest.mark.parametrize(
    ("verdict", "policy"),
    [
        (None, Policy()),
        (Line("Yes.", confidence=0.4), Policy()),
        (Line("Yes.", support=0.1), Policy(allow_inferred=False)),
        (Line("No."), Policy(max_segments=1)),
    ],
)
def test_the_rule_stands_alone_where_no_verdict_may_be_given(script, client, verdict, policy):
    script.form, script.docs, script.verdict = Form.VERDICT, [gifts()], verdict
    assert client.answer("May I take gifts?", policy=policy).text == GIFTS


def test_a_verdict_that_the_rule_does_not_state_is_marked_as_inferred(script, client):
    script.form, script.docs, script.verdict = Form.VERDICT, [gifts()], Line("No.", support=0.1)
    answer = client.answer("May I take gifts of wine?")
    assert [segment.outcome for segment in answer.segments] == [
        trace.OUTCOME_INFERRED,
        trace.OUTCOME_SUPPORTED,
    ]
    assert answer.outcome == trace.OUTCOME_PARTIALLY_SUPPORTED


def test_no_verdict_is_given_without_its_rule(script, client):
    script.form, script.docs, script.verdict = Form.VERDICT, [gifts(quote_confidence=0.05)], Line("No.")
    assert client.answer("May I take gifts?").outcome == trace.OUTCOME_ABSTAINED
    assert script.count("JudgeSupport") == 0


@pytest.fixture
def parts(script):
    script.parts = {"How much leave do I get": Form.FACT, "may I take gifts?": Form.VERDICT}
    return list(script.parts)


def test_each_part_is_searched_and_answered_and_the_less_confident_counts(script, client, parts):
    script.docs = [leave(), gifts()]
    answer = client.answer(BOTH)
    assert (answer.text, answer.form) == (f"{LEAVE}\n\n{GIFTS}", trace.FORM_PARTS)
    assert (answer.confidence, list(answer.gaps)) == (0.7, [])
    searches = [request.queries for name, request in script.calls if name == "Search"]
    assert searches == [[parts[0]], [parts[1], f"{parts[1]} {parts[0]}"]]


@pytest.mark.parametrize("missing", [0, 1])
def test_a_part_with_no_answer_says_so_in_the_text_and_in_a_gap(script, client, parts, missing):
    script.docs = [leave(), gifts()]
    script.docs[missing].quote_confidence = 0.05
    answer = client.answer(BOTH)
    [gap] = answer.gaps
    assert (gap.kind, gap.question) == (GAP_KIND_UNANSWERED_PART, parts[missing])
    assert parts[missing] in gap.notice
    assert answer.text == f"{script.docs[1 - missing].text}\n\n{gap.notice}"
    assert (answer.HasField("confidence"), answer.confidence) == (True, 0)


def test_a_question_with_no_answer_to_either_part_is_an_abstention(script, client, parts):
    script.docs = [gifts(quote_confidence=0.05)]
    answer = client.answer(BOTH)
    assert (answer.outcome, list(answer.gaps)) == (trace.OUTCOME_ABSTAINED, [])


def test_a_capable_generator_answers_both_parts_at_once(script, client, parts):
    script.small, script.docs = False, [leave(Line("20 days, and no."))]
    assert (client.answer(BOTH).text, script.count("Search")) == ("20 days, and no.", 1)


@pytest.mark.parametrize(("form", "opening"), [(Form.GREETING, "Hello."), (Form.THANKS, "You are welcome.")])
def test_small_talk_gets_a_fixed_reply_with_no_search_and_no_model(script, client, form, opening):
    script.form, script.retrieve, script.docs = form, 0.1, [Doc("a", [Line("I am a new user.")])]
    answer = client.answer("Hi")
    assert answer.text.startswith(opening)
    assert (answer.outcome, answer.retrieved) == (trace.OUTCOME_UNVERIFIED, False)
    assert script.count("Search") == script.count("Generate") == 0


@pytest.mark.parametrize(
    ("retrieve", "policy"), [(0.9, Policy()), (0.1, Policy(retrieval_mode=RETRIEVAL_MODE_ALWAYS))]
)
def test_a_greeting_is_searched_if_the_other_critic_or_the_policy_wants_that(
    script, client, retrieve, policy
):
    script.form, script.retrieve, script.docs = Form.GREETING, retrieve, [leave()]
    assert client.answer("Hi, leave?", policy=policy).text == LEAVE


def test_the_reworded_question_is_what_is_searched_and_judged(script, client):
    script.reworded, script.docs = {"How much laeve?": "How much leave?"}, [leave()]
    assert client.answer("How much laeve?").text == LEAVE
    assert [request.query for name, request in script.calls if name == "JudgeRelevance"] == [
        "How much leave?"
    ]
