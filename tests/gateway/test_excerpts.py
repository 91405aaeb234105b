"""Quoted lists, from a file to the answer and its record. Retrieval is real, and the models are scripted."""

import secrets

import pytest

from selfrag import Client, NotFoundError
from selfrag.algorithm.tokens import Form
from selfrag.v1 import audit_pb2 as audit
from selfrag.v1.documents_pb2 import DocumentInput, File
from selfrag.v1.events_pb2 import Target
from selfrag.v1.gateway_pb2 import GAP_KIND_LIST_CUT_SHORT
from selfrag.v1.policy_pb2 import Policy
from tests.retrieval.harness import WordEmbedder
from tests.support.scripted import Doc, Script, gateway_with_documents

STEPS = [f"{at}. Carry out task{at} with care and sign for it." for at in range(1, 13)]
HANDBOOK = f"""# Handbook

## Gifts

These are acceptable:

- A coffee.

These are not acceptable:

- Cash.
- Concert tickets.

## Leaving

Follow these steps:

{chr(10).join(STEPS)}
"""


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    script = Script()
    with gateway_with_documents(
        script, tmp_path_factory.mktemp("excerpts"), WordEmbedder(width=512)
    ) as address:
        yield script, address


@pytest.fixture
def script(deployment):
    docs = [Doc("handbook.md", quote_confidence=0.8), Doc("glossary", best_sentence="never")]
    vars(deployment[0]).update(vars(Script(docs=docs, small=True, form=Form.LIST)))
    return deployment[0]


@pytest.fixture
def client(deployment):
    with Client(deployment[1], timeout=60, tenant=f"t{secrets.token_hex(4)}") as client:
        client.upsert([DocumentInput(id="handbook.md", file=File(name="a.md", data=HANDBOOK.encode()))])
        yield client


def test_a_procedure_is_quoted_whole_and_in_order_from_one_passage_in_its_middle(script, client):
    [found] = client.search("task7", limit=1)
    assert "task1 " not in found.text and "task12" not in found.text

    answer = client.answer("task7", policy=Policy(passages=1))
    assert answer.text.splitlines() == ["Leaving:", "Follow these steps:", *STEPS]
    assert not answer.gaps
    stored = client.get_document("handbook.md").text
    citations = answer.segments[0].citations
    assert [stored[citation.start : citation.end] for citation in citations] == [
        citation.quote for citation in citations
    ]
    assert all(any(step in citation.quote for citation in citations) for step in STEPS)


def test_a_list_past_the_limit_is_cut_between_items_and_says_so(script, client):
    script.docs[0].best_sentence = "Follow"
    answer = client.answer("Follow these steps task1", policy=Policy(max_list_words=35, max_quote_words=10))
    [gap] = answer.gaps
    assert (gap.kind, gap.question) == (GAP_KIND_LIST_CUT_SHORT, "Follow these steps task1")
    assert answer.text.splitlines() == ["Leaving:", "Follow these steps:", *STEPS[:3], "", gap.notice]


def test_an_item_is_never_quoted_without_the_lead_in_that_governs_it(script, client):
    script.form, script.docs[0].best_sentence = Form.FACT, "Concert"
    answer = client.answer("Concert tickets?")
    assert answer.text.splitlines() == ["Gifts:", "These are not acceptable:", "- Concert tickets."]
    assert answer.segments[0].citations[-1].lead_ins == ["These are not acceptable:"]


@pytest.mark.parametrize("target", ["document", "user"])
def test_erasure_reaches_quotes_lead_ins_parts_and_gaps_and_the_request_still_replays(script, client, target):
    script.parts = {"task7": Form.LIST, "who is Quillfeather?": Form.FACT}
    script.docs[0].named = "task7"
    answer = client.scoped(end_user="ana").answer("task7 and who is Quillfeather?")
    words = ["task12", "Follow these steps", "Leaving", "Quillfeather"]
    assert [word for word in words if word in answer.text] == words
    assert not any(word in "".join(client.audit.export(omit_text=True)) for word in words)

    client.audit.erase(Target(document_id="handbook.md") if target == "document" else Target(end_user="ana"))
    assert not any(word in "".join(client.audit.export()) for word in words)
    with pytest.raises(NotFoundError):
        client.scoped(end_user="ana").get_answer(answer.request_id)
    assert [replayed.result for replayed in client.audit.replay()] == [audit.REPLAY_RESULT_IDENTICAL]


def test_erasing_a_glossary_reaches_a_request_that_only_borrowed_a_definition_from_it(script, client):
    client.upsert([DocumentInput(id="glossary", text="We say Zebra Quota (ZQ). " + "Filler. " * 30)])
    answer = client.answer("Follow these steps task1 task2 ZQ", policy=Policy(passages=1), explain=True)
    assert {hit.document_id for entry in answer.trace for hit in entry.step.hits} - {""} == {"handbook.md"}
    assert "Zebra Quota" in "".join(client.audit.export())

    client.audit.erase(Target(document_id="glossary"))
    assert "Zebra Quota" not in "".join(client.audit.export())
