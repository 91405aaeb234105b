"""A conversation on the default models."""

import pytest

from selfrag.retrieval.embedder import ModelEmbedder
from selfrag.retrieval.memory.statements import StatementFinder
from selfrag.runtime.settings import Settings
from selfrag.v1.documents_pb2 import DocumentInput
from tests.retrieval.memory.harness import texts

pytestmark = pytest.mark.slow


def test_a_corrected_document_overrules_a_remembered_answer(real):
    client = real.scoped(tenant="remembered", end_user="ana")
    question = "What is the daily transfer limit?"
    chat = client.conversations.create().id

    client.upsert([DocumentInput(id="limits", text="The daily transfer limit is 500 euros.")])
    assert "500" in client.answer(question, conversation_id=chat).text
    client.upsert([DocumentInput(id="limits", text="The daily transfer limit is 300 euros.")])
    again = client.answer(question, conversation_id=chat)

    assert ("300" in again.text, "500" in again.text) == (True, False)
    assert {citation.version for segment in again.segments for citation in segment.citations} == {2}
    [remembered] = texts(client.conversations.get(chat).memories, "answer")
    assert "300" in remembered


def test_statements_are_told_from_questions_on_the_same_topic():
    finder = StatementFinder(ModelEmbedder(Settings().retrieval.embedder, Settings().models))
    pairs = {
        "I own a bakery.": "Do bakeries need a licence?",
        "My salary is paid on the 25th.": "When is my salary paid?",
        "We have three branches in Spain.": "Are there branches in Spain?",
        "my mortgage is fixed until 2030": "is my mortgage fixed",
        "I'm sixty-two.": "Can I retire at sixty-two?",
        "Our server has 64 GB of memory.": "Is 64 GB of memory enough?",
        "The technician came on Tuesday.": "Did the technician come on Tuesday?",
        "My husband uses a wheelchair.": "wheelchair access at the station",
        "I ordered the red one.": "And the red one?",
        "My tenant has not paid since May.": "Explain how eviction works.",
    }
    assert sum(finder.find(sentence) == sentence for sentence in pairs) >= 8
    assert [sentence for sentence in pairs.values() if finder.find(sentence)] == []
    assert finder.find("I have the Gold account. Is the moon made of cheese?") == "I have the Gold account."


def test_a_later_process_loads_the_statement_probe_without_fitting_it(monkeypatch):
    embedder = ModelEmbedder(Settings().retrieval.embedder, Settings().models)
    assert StatementFinder(embedder).find("I own a bakery.")

    monkeypatch.setattr("sklearn.linear_model.LogisticRegression", None)
    assert StatementFinder(embedder).find("I own a bakery.")
