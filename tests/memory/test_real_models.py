"""A conversation on the default models."""

from selfrag.v1.documents_pb2 import DocumentInput
from tests.memory.harness import texts


def test_a_corrected_document_overrules_a_remembered_answer(real):
    client = real.scoped(collection="remembered", end_user="ana")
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
