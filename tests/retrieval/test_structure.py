"""Lead-ins, the passages around a passage, and a query put in the documents' words."""

import pytest

from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.retrieval_pb2 import RewordRequest, SurroundRequest

ITEMS = "".join(f"- Taking gift{at} from a supplier of ours.\n" for at in range(12))
GLOSSARY = "The Incident Commander (IC) leads the response. Error KX-4171 means a reimbursement is late."


def markdown(name, text, **fields):
    return pb.DocumentInput(id=name, file=pb.File(name="a.md", data=text.encode()), **fields)


async def around(caller, passage):
    request = SurroundRequest(scope=caller.scope, passage_ids=[passage.id])
    return list((await caller.servicer.Surround(request, None)).passages)


async def reworded(caller, query):
    return (await caller.servicer.Reword(RewordRequest(scope=caller.scope, query=query), None)).query


async def test_a_passage_from_the_middle_of_a_list_carries_its_lead_in(service, embedder):
    await service.upsert(markdown("gifts", f"Some rules follow. Not OK:\n\n{ITEMS}"))
    [passage] = await service.search("gift11", limit=1)
    [lead_in] = passage.lead_ins
    stored = (await service.get("gifts")).text
    assert "Not OK" not in passage.text
    assert lead_in.text == stored[lead_in.start : lead_in.end] == "Not OK:"
    assert {(block.kind, block.depth) for block in passage.blocks} == {("item", 1)}
    assert all("Not OK" in text for text in embedder.documents)


async def test_surroundings_are_of_the_current_version_and_only_for_its_readers(service):
    await service.upsert(markdown("gifts", ITEMS, allowed_groups=["hr"]), markdown("other", "A gift."))
    member = service.scoped(groups=["hr"])
    [passage] = await member.search("gift11", limit=1)
    assert {near.document_id for near in await around(member, passage)} == {"gifts"}
    assert await around(service, passage) == []
    assert await around(service.scoped(tenant="other", groups=["hr"]), passage) == []
    await member.delete("gifts")
    assert await around(member, passage) == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("who is the IC?", "who is the IC (Incident Commander)?"),
        ("is the incident commander the IC?", "is the incident commander the IC?"),
        ("late reimbursment", "late reimbursement"),
        ("error kx4171", "error kx-4171"),
        ("error KX-4711", "error KX-4711"),
        ("ask Commandor", "ask Commandor"),
    ],
)
async def test_a_query_is_put_in_the_documents_words(service, embedder, query, expected):
    await service.put("glossary", GLOSSARY)
    embedder.count_tokens = lambda word: 1 + len(word) // 6  # As a real one splits a rare word.
    assert await reworded(service, query) == expected


async def test_rewording_borrows_nothing_from_a_document_that_the_asker_may_not_read(service):
    await service.put("glossary", GLOSSARY, allowed_groups=["hr"])
    assert await reworded(service, "IC reimbursment") == "IC reimbursment"
