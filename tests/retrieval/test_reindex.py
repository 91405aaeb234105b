"""A swapped embedder, a lost index, and rebuilding."""

import shutil

import pytest

from selfrag.errors import PreconditionError
from selfrag.v1 import documents_pb2 as pb
from tests.retrieval.harness import WordEmbedder, document, running

FIX = "selfrag documents reindex --collection default"


async def assert_refused_until_reindexed(service):
    for call in (service.search("fee"), service.put("b", "More.")):
        with pytest.raises(PreconditionError) as refusal:
            await call
        assert FIX in str(refusal.value)
    assert "a" in await service.ids()
    await service.reindex()
    assert "a" in await service.found("fee")


class MissingEmbedder(WordEmbedder):
    def identity(self):
        raise PreconditionError("there is no such model")


@pytest.mark.parametrize("width", [64, 32])
async def test_another_embedder_is_refused_until_the_collection_is_reindexed(stores, width, monkeypatch):
    # The real loader would look for a model called "words" on the hub, in a child process.
    monkeypatch.setattr("selfrag.retrieval.service.ModelEmbedder", lambda *_, **__: MissingEmbedder())
    settings, indexes = stores
    async with running(settings, indexes=indexes) as service:
        await service.put("a", "No fee.")
    async with running(settings, WordEmbedder("words@2", width=width), indexes) as service:
        await assert_refused_until_reindexed(service)


async def test_reindexing_cuts_for_the_new_window_and_keeps_versions_sections_and_access(stores):
    settings, indexes = stores
    upload = pb.File(name="a.md", data=b"## Gold\n\n" + b"No fee is due here. " * 6)
    async with running(settings, indexes=indexes) as service:
        await service.upsert(
            pb.DocumentInput(id="a", file=upload, allowed_groups=["hr"], metadata={"k": "v"})
        )
        await service.put("deleted", "A fee.")
        await service.delete("deleted")
    async with running(settings, WordEmbedder("short@1", window=10), indexes) as service:
        response = await service.reindex()
        member = service.scoped(groups=["hr"])
        stored, passages = await member.get("a"), await member.search("fee", where={"k": ["v"]})
        assert (response.documents, response.chunks, stored.version, stored.chunks) == (1, 6, 1, 6)
        assert [passage.section for passage in passages] == [["Gold"]] * 6
        assert await service.search("fee") == []


async def test_an_index_folder_deleted_under_a_running_service_is_noticed(embedded):
    async with running(embedded) as service:
        await service.put("a", "No fee.")
        shutil.rmtree(embedded.data_dir / "index")
        await assert_refused_until_reindexed(service)


@pytest.mark.parametrize("damage", ["deleted", "emptied", "outdated"])
async def test_a_damaged_index_is_refused_and_healed(embedded, damage):
    folder, backup = embedded.data_dir / "index", embedded.data_dir / "backup"
    async with running(embedded) as service:
        await service.put("earlier", "Text.")
    (shard,) = folder.iterdir()
    if damage == "outdated":
        shutil.copytree(shard, backup)
    async with running(embedded) as service:
        await service.put("a", "No fee.")
    shutil.rmtree(shard)
    if damage == "emptied":
        shard.mkdir()
    elif damage == "outdated":
        backup.rename(shard)
    async with running(embedded) as service:
        await assert_refused_until_reindexed(service)
    assert len(list(folder.iterdir())) == 1


async def test_an_index_of_another_format_is_refused_and_healed(replica, monkeypatch):
    await replica.put("a", "No fee.")
    monkeypatch.setattr("selfrag.retrieval.catalog.FORMAT_VERSION", 2)
    await assert_refused_until_reindexed(replica)


async def test_writes_during_a_reindex_are_kept(replica, qdrant):
    await replica.upsert(document("edited", "Fee one."), document("deleted", "Fee two."))

    async def write():
        await replica.upsert(document("edited", "Fee three."), document("added", "Fee four."))
        await replica.delete("deleted")
        assert len(await replica.search("fee")) == 2

    qdrant.once("after add", write)
    assert (await replica.reindex()).documents == 2
    assert (sorted(await replica.texts("fee")), qdrant.sizes()) == (["Fee four.", "Fee three."], [2])


@pytest.mark.parametrize("moment", ["before add", "after add"])
async def test_an_upsert_that_a_reindex_overtakes_is_told_to_try_again(replica, qdrant, moment):
    await replica.put("a", "Fee one.")
    qdrant.once(moment, replica.reindex)
    change = await replica.put("a", "Fee two.")
    assert (change.error_code, "re-indexed" in change.error) == ("ABORTED", True)
    assert (await replica.texts("fee"), qdrant.sizes()) == (["Fee one."], [1])


@pytest.mark.parametrize("moment", ["before nearest", "after nearest"])
async def test_a_search_that_a_reindex_overtakes_uses_the_new_index(replica, qdrant, moment):
    await replica.put("a", "No fee.")
    qdrant.once(moment, replica.reindex)
    assert await replica.found("fee") == ["a"]
