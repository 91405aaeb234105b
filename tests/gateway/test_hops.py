"""Multi-hop search, deductions and InstructRAG, through the real gateway with scripted models."""

import pytest

from selfrag.v1 import audit_pb2 as audit
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.policy_pb2 import Policy
from tests.support.scripted import Doc, Line

QUESTION = "In which town is the firm that prints our cards based?"


def replayed(client, answer):
    [result] = (replayed for replayed in client.audit.replay() if replayed.request_id == answer.request_id)
    return result.result


@pytest.fixture
def chain(script):
    script.docs = [
        Doc("cards", text="Our cards are printed by Inkwell."),
        Doc("inkwell", text="Inkwell is a part of Papyrus.", named="Inkwell"),
        Doc("papyrus", text="Papyrus is based in Ghent.", named="Papyrus"),
    ]
    return script


def test_a_hop_finds_the_second_passage_and_the_segment_cites_both(chain, client):
    chain.joint = Line("Ghent")
    answer = client.answer(QUESTION, explain=True)
    assert (answer.text, answer.outcome) == ("Ghent", trace.OUTCOME_SUPPORTED)
    assert [segment.document_id for segment in answer.segments[0].citations] == ["cards", "inkwell"]
    hop = next(entry.step for entry in answer.trace if entry.step.action.hop)
    judged = [request.query for name, request in chain.calls if name == "JudgeRelevance"]
    assert judged == [QUESTION, hop.query]
    assert replayed(client, answer) == audit.REPLAY_RESULT_IDENTICAL


@pytest.mark.parametrize(
    ("max_hops", "read"), [(0, ["cards"]), (1, ["cards", "inkwell"]), (3, ["cards", "inkwell", "papyrus"])]
)
def test_each_hop_starts_from_the_last_and_the_policy_bounds_them(chain, client, max_hops, read):
    assert client.answer(QUESTION, policy=Policy(max_hops=max_hops)).outcome == trace.OUTCOME_ABSTAINED
    widest = max((request.passages for name, request in chain.calls if name == "Generate"), key=len)
    assert [passage.document_id for passage in widest] == read


def test_no_hop_starts_from_a_passage_that_is_barely_relevant(chain, client):
    chain.docs[0].relevance = 0.1
    assert not any(entry.step.action.hop for entry in client.answer(QUESTION, explain=True).trace)


def deduction(script, **changes):
    script.docs = [Doc("a", text="Ada died in 1852."), Doc("b", text="Babbage died in 1871.")]
    judged = {"support": 0.05, "useful": 0, "sequence": 0.95, "believed": 0.95, "confidence": 0.8}
    script.joint = Line("Ada", **judged | changes)


def test_a_deduction_is_marked_as_inferred_and_cites_each_premise(script, client):
    deduction(script)
    answer = client.answer("Who died first, Ada or Babbage?")
    [segment] = answer.segments
    assert (segment.text, segment.outcome) == ("Ada", trace.OUTCOME_INFERRED)
    assert [citation.quote for citation in segment.citations] == [
        "Ada died in 1852.",
        "Babbage died in 1871.",
    ]
    assert answer.outcome == trace.OUTCOME_PARTIALLY_SUPPORTED
    assert replayed(client, answer) == audit.REPLAY_RESULT_IDENTICAL


@pytest.mark.parametrize(
    ("changes", "policy"),
    [({"consistent": 0.1}, ""), ({"believed": 0.4}, ""), ({"confidence": 0.1}, ""), ({}, "strict")],
)
def test_a_deduction_is_refused_if_contradicted_doubted_or_not_allowed(script, client, changes, policy):
    deduction(script, **changes)
    assert client.answer("Who died first?", policy=policy).outcome == trace.OUTCOME_ABSTAINED


@pytest.mark.parametrize(("relevance", "outcomes"), [(0.9, [trace.OUTCOME_INFERRED]), (0.2, [])])
def test_a_choice_may_be_deduced_from_one_clearly_relevant_passage(script, client, relevance, outcomes):
    script.docs = [Doc("a", [Line("yes", support=0.05, choice=0, believed=0.9)], relevance)]
    assert [forms.outcome for forms in client.answer("Is it?", choices=["yes", "no"]).segments] == outcomes


def test_a_rationale_is_returned_with_each_sentence_judged(script, client):
    script.docs = [Doc("a"), Doc("noise", relevance=0)]
    script.rationale = [Line("Document 2 gives the fee."), Line("It is waived on Sundays.", support=0)]
    script.from_words = Line("Five.")
    answer = client.answer("What is the fee?", rationale=True)
    assert (answer.text, answer.outcome) == ("Five.", trace.OUTCOME_SUPPORTED)
    assert [(sentence.outcome, bool(sentence.citations)) for sentence in answer.rationale] == [
        (trace.OUTCOME_SUPPORTED, True),
        (trace.OUTCOME_UNSUPPORTED, False),
    ]
    [explained] = (request for name, request in script.calls if name == "Explain")
    assert [passage.document_id for passage in explained.passages] == ["a", "noise"]
    [concluded] = (request for name, request in script.calls if name == "Generate")
    assert concluded.passages[-1].text == "Document 2 gives the fee."
    assert client.get_answer(answer.request_id).rationale == answer.rationale
    assert replayed(client, answer) == audit.REPLAY_RESULT_IDENTICAL


def test_a_conclusion_is_judged_against_the_documents_and_never_its_rationale(script, client):
    script.docs, script.rationale = [Doc("a")], [Line("The fee is nine.", support=0)]
    script.from_words = Line("Nine.", support=0)
    answer = client.answer("What is the fee?", rationale=True)
    assert (answer.outcome, list(answer.rationale)) == (trace.OUTCOME_ABSTAINED, [])
    judged = [request for name, request in script.calls if name == "JudgeSupport"]
    assert {passage.document_id for request in judged for passage in request.passages} == {"a"}
