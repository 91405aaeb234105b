"""The wrong answers and the questions that are made for training."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfrag import Client
from selfrag.finetune.training.alterations import altered
from selfrag.finetune.training.questions import Source, choose_sources, write_question
from selfrag.v1.documents_pb2 import Document, DocumentInput, File

LEAVE = "Employees who have worked here for five years can take a paid sabbatical of 12 weeks."


@pytest.mark.parametrize(
    ("answer", "paragraph", "expected"),
    [
        ("5 euros", "It costs 5 euros, or 8 abroad.", "8 euros"),
        ("5 euros", "It costs 5 euros.", "15 euros"),
        ("Ask Maria", "Write to Maria or to Peter.", "Ask Peter"),
        ("Tickets are not allowed.", "", "Tickets are allowed."),
        ("You must sign.", "", "You must not sign."),
        ("Yes.", "", "No."),
        ("silver", "", None),
    ],
)
def test_one_number_name_or_negation_is_changed(answer, paragraph, expected):
    assert altered(answer, paragraph, random.Random(0)) == expected


@given(st.lists(st.sampled_from(["Yes", "is", "not", "12", "1", "Ann", "Bob", ",", "x"])), st.integers())
def test_an_altered_answer_is_never_the_answer(words, seed):
    answer = " ".join(words)
    assert altered(answer, "See Ann, Bob and 112.", random.Random(seed)) != answer


@pytest.mark.parametrize(
    ("question", "answer", "kept"),
    [
        ("How long is the paid sabbatical?", "12 weeks", True),
        ("How long is the paid sabbatical?", "a year", False),
        ("What is the main idea?", "12 weeks", False),
        ("The paid sabbatical.", "12 weeks", False),
    ],
)
def test_a_fact_must_be_in_the_text_and_its_question_about_it(question, answer, kept):
    replies = iter([question, answer])
    row = write_question(Source("fact", Document(id="leave"), LEAVE), lambda *_: next(replies))
    assert (row and (row["answers"], row["labelled_by"])) == (([answer], "model") if kept else None)


@pytest.mark.slow
def test_sources_are_facts_lists_and_verdicts_and_never_restricted(real_server):
    other = "Requests for leave are approved by the head of your department within a week."
    text = f"# Leave\n\n{LEAVE} {other}\n\nTo apply:\n\n1. Tell your manager\n2. Fill in the form\n"
    secret = "The director's salary is reviewed by the board in the spring of each year."
    with Client(real_server, timeout=1200, tenant="question-sources", groups=["hr"]) as client:
        client.upsert(
            [
                DocumentInput(id="leave", file=File(name="leave.md", data=text.encode())),
                DocumentInput(id="pay", text=secret, allowed_groups=["hr"]),
            ]
        )
        sources = choose_sources(client, 20)
    assert {source.text for source in sources} == {LEAVE, other, "To apply:"}
    assert [source.items for source in sources if source.kind == "list"] == [
        ("Tell your manager.", "Fill in the form.")
    ]
