"""The whole product on its default models, over examples/bank."""

import json
import re
from pathlib import Path

import pytest

from selfrag import NotFoundError
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.question_pb2 import Turn

ROOT = Path(__file__).parents[1]
LINES = (ROOT / "examples/questions.jsonl").read_text(encoding="utf-8").splitlines()
DEMO = {row["id"]: row["question"] for row in map(json.loads, LINES)}


def cited(client, result):
    """Return the citations, each checked against the stored document."""
    assert all(segment.citations for segment in result.segments)
    citations = [citation for segment in result.segments for citation in segment.citations]
    for citation in citations:
        assert (
            client.get_document(citation.document_id, citation.version).text[citation.start : citation.end]
            == citation.quote
        )
    return citations


def test_the_demo_gives_a_cited_answer(real):
    """This is the quick tier's one answer from the real models."""
    answer = real.answer(DEMO["fact"])
    assert (answer.outcome, answer.retrieved) == (trace.OUTCOME_SUPPORTED, True)
    assert {citation.document_id for citation in cited(real, answer)} == {"fees.md"}


@pytest.mark.slow
def test_the_demo_gives_a_verdict_and_its_rule(real):
    answer = real.answer(DEMO["verdict"])
    verdict, rule = answer.segments
    assert (verdict.text, rule.quoted, answer.form) == ("Yes.", True, trace.FORM_VERDICT)
    assert all("by phone" in citation.quote for citation in cited(real, answer))


@pytest.mark.slow
def test_a_rule_that_forbids_gives_no(real):
    client = real.scoped(tenant="verdicts")
    client.upsert([DocumentInput(id="pins", text="Staff must never write a PIN down.\n\nLunch is at noon.")])
    assert client.answer("Can I write my PIN down?").text == "No.\n\nStaff must never write a PIN down."


@pytest.mark.slow
def test_the_demo_gives_a_whole_procedure_in_order(real):
    answer = real.answer(DEMO["procedure"])
    assert [line[:2] for line in answer.text.splitlines()] == ["To", "1.", "2.", "3."]
    assert {citation.document_id for citation in cited(real, answer)} == {"cards.txt"}


@pytest.mark.slow
def test_a_greeting_gets_a_plain_reply(real):
    answer = real.answer("Hello")
    assert (answer.segments[0].reply, answer.retrieved) == (True, False)


@pytest.mark.slow
def test_the_demo_abstains_with_a_reason_a_hint_and_the_nearest_passages(real):
    answer = real.answer(DEMO["abstention"])
    assert (answer.outcome, list(answer.segments)) == (trace.OUTCOME_ABSTAINED, [])
    assert answer.abstention.reason == trace.ABSTENTION_REASON_NOT_USEFUL
    assert answer.abstention.hint
    assert answer.abstention.nearest


@pytest.mark.slow
def test_the_demo_skips_retrieval_and_says_that_nothing_was_checked(real):
    answer = real.answer(DEMO["no retrieval"])
    assert (answer.outcome, answer.retrieved) == (trace.OUTCOME_UNVERIFIED, False)
    assert not any(segment.citations for segment in answer.segments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "account", "fee"),
    [
        ("international transfer", "Basic", "€12"),
        ("international transfer", "Gold", "€3"),
        ("replacement card", "Basic", "€8"),
    ],
)
def test_a_fee_comes_from_the_right_row_of_the_right_table(real, service, account, fee):
    answer = real.answer(f"What is the {service} fee for a {account} account?")
    assert set(re.findall(r"€\d+", answer.text)) == {fee}
    assert {(citation.section[-1], citation.quote.endswith(fee)) for citation in cited(real, answer)} == {
        (account, True)
    }


@pytest.mark.slow
def test_an_open_question_is_answered_by_a_quote(real):
    answer = real.answer("Why are complaint records kept?")
    assert "because the regulator may ask" in answer.text
    assert [f"Records:\n{citation.quote}" for citation in cited(real, answer)] == [answer.text]
    assert answer.segments[0].quoted


@pytest.mark.slow
def test_a_closed_question_gets_one_of_its_choices(real):
    answer = real.answer("Who reviews disputed payments?", choices=["Risk Operations", "Chargeback", "Sales"])
    assert answer.text == "Chargeback"
    assert "Chargeback team" in cited(real, answer)[0].quote


@pytest.mark.slow
def test_a_history_longer_than_the_window_does_not_crowd_out_the_passage(real):
    history = [
        Turn(role=role, text="We talked about the weather. " * 60) for role in ["user", "assistant"] * 50
    ]
    assert "€500" in real.answer("What is the daily limit for cash withdrawals?", history=history).text


@pytest.mark.slow
def test_plain_rag_answers_without_checking(real):
    answer = real.answer("What is the daily limit for cash withdrawals?", plain=True)
    assert ("€500" in answer.text, answer.outcome) == (True, trace.OUTCOME_UNVERIFIED)


@pytest.mark.slow
def test_an_unknown_collection_is_not_found_and_another_tenant_sees_nothing(real):
    with pytest.raises(NotFoundError, match="no collection 'nope'"):
        real.scoped(collection="nope").answer(DEMO["fact"])
    answer = real.scoped(tenant="other").answer(DEMO["fact"])
    assert answer.abstention.reason == trace.ABSTENTION_REASON_NO_PASSAGES


@pytest.mark.slow
def test_a_citation_is_exact_after_emoji_and_carries_the_url_and_metadata(real):
    client, text = real.scoped(tenant="emoji"), "Zoë paid 😀. Zoë moved to Lisbon in 2019."
    client.upsert([DocumentInput(id="z", text=text, url="https://example.com/z", metadata={"team": "hr"})])
    [citation] = cited(client, client.answer("Where did Zoë move to?"))
    assert (citation.start, citation.url, citation.metadata["team"]) == (12, "https://example.com/z", "hr")


@pytest.mark.slow
def test_verify_judges_a_pronoun_as_the_one_whom_it_names(real):
    evidence = ["Tom Reed is the treasurer. Sam Hill is the chairman. Sam Hill resigned in May."]
    assert real.verify("Sam Hill is the chairman. He resigned in May.", evidence).supported
    first, second = real.verify("Tom Reed is the treasurer. He resigned in May.", evidence).segments
    assert second.claim == "Tom Reed resigned in May."
    assert (first.outcome, second.outcome) == (trace.OUTCOME_SUPPORTED, trace.OUTCOME_UNSUPPORTED)


@pytest.mark.slow
def test_verify_finds_its_own_evidence_in_the_collection(real):
    result = real.verify("The Chargeback team reviews disputed payments. It was founded in 1990.")
    assert [segment.outcome for segment in result.segments] == [
        trace.OUTCOME_SUPPORTED,
        trace.OUTCOME_UNSUPPORTED,
    ]
    assert "Chargeback team" in result.segments[1].claim
    result = real.verify("Complaint records are kept for five years. They may be inspected by the regulator.")
    assert result.supported
    assert {citation.document_id for citation in cited(real, result)} == {"complaints.md"}


@pytest.mark.slow
def test_verify_judges_a_fragment_as_the_answer_to_its_question(real):
    evidence = ["The club plays in Denver. Its coach was born in Austin."]
    assert real.verify("Denver", evidence, question="Where does the club play?").supported
    assert not real.verify("Denver", evidence, question="Where was the coach born?").supported


@pytest.mark.slow
def test_a_follow_up_s_pronoun_is_resolved(real):
    history = [
        Turn(role="user", text="Why are complaint records kept?"),
        Turn(role="assistant", text="By law."),
    ]
    answer = real.answer("For how many years are they kept?", history=history)
    assert "records" in answer.standalone_question
    assert "five" in answer.text


@pytest.mark.slow
def test_elliptical_follow_ups_build_on_each_other(real):
    client = real.scoped(end_user="ellipses")
    chat = client.conversations.create().id
    fees = {
        "What is the international transfer fee for a Basic account?": "€12",
        "And for Gold?": "€3",
        "And for Basic?": "€12",
    }
    for question, fee in fees.items():
        assert set(re.findall(r"€\d+", client.answer(question, conversation_id=chat).text)) == {fee}


@pytest.mark.slow
def test_a_hop_follows_a_name_into_a_second_document_and_both_are_cited(real):
    texts = {
        "cards": "The debit cards of Example Bank are printed by Inkwell Press.",
        "inkwell": "Inkwell Press was founded in Ghent in 1952.",
        **{
            f"other{n}": f"The firm that cleans branch {n} of Example Bank was founded in 199{n}."
            for n in range(7)
        },
    }
    client = real.scoped(tenant="hops")
    client.upsert(DocumentInput(id=name, text=text) for name, text in texts.items())
    answer = client.answer(
        "In which town was the firm that prints Example Bank's debit cards founded?",
        policy=Policy(max_hops=1, extractive=False),
        explain=True,
    )
    assert answer.text.startswith("Ghent")
    assert any(entry.step.action.hop for entry in answer.trace)
    assert {citation.document_id for citation in cited(client, answer)} == {"cards", "inkwell"}


@pytest.mark.slow
def test_instruct_rag_returns_a_rationale_that_cites_its_sources(real):
    answer = real.answer("Which team reviews disputed payments?", rationale=True)
    assert "Chargeback" in answer.text
    quotes = [citation.quote for sentence in answer.rationale for citation in sentence.citations]
    assert "Disputed payments are reviewed by the Chargeback team." in quotes
    assert all(
        sentence.citations or sentence.outcome == trace.OUTCOME_UNSUPPORTED for sentence in answer.rationale
    )


@pytest.mark.slow
def test_instruct_rag_finds_the_right_row_whatever_its_rationale_says(real):
    """Here the rationale's first word is a near tie. On some processors it goes on to miscopy a row."""
    answer = real.answer(DEMO["fact"], rationale=True)
    assert answer.text.startswith("€12")
    assert {citation.quote for citation in cited(real, answer)} == {
        "Service: International transfer; Fee: €12"
    }
    assert answer.rationale
    assert all(
        bool(sentence.citations) != (sentence.outcome == trace.OUTCOME_UNSUPPORTED)
        for sentence in answer.rationale
    )


@pytest.mark.slow
def test_a_miscopied_row_is_unsupported(real):
    assert not real.verify("Service: Monthly account fee; Fee: €12.").supported
