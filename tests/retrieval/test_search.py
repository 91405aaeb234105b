"""Ranking, filters, access and the cache."""

import pytest

from selfrag.errors import InvalidInputError, NotFoundError
from selfrag.retrieval.fusion import fuse
from selfrag.retrieval.service import open_service
from selfrag.v1 import documents_pb2 as pb
from tests.retrieval.harness import Caller, WordEmbedder, document, running


def test_fusion_scales_a_cut_ranking_from_its_last_score_and_a_whole_one_from_zero():
    dense, bm25 = [("a", 0.8), ("b", 0.7), ("c", 0.4)], [("b", 8.0), ("d", 2.0)]
    assert fuse([dense, bm25], depth=3) == pytest.approx({"a": 0.5, "b": 0.875, "c": 0.0, "d": 0.125})


async def test_each_query_of_a_batch_gets_its_own_ranking(service):
    await service.upsert(document("fees", "Transfer fees."), document("leave", "Parental leave."))
    results = await service.search_all(["leave", "fees", "the"], limit=1)
    assert [[passage.document_id for passage in result] for result in results[:2]] == [["leave"], ["fees"]]
    assert len(results[2]) == 1


async def test_bm25_finds_the_code_that_the_embedder_cannot_tell_apart(embedded):
    async with running(embedded, WordEmbedder(width=1)) as service:
        await service.upsert(*(document(f"{n}", f"Error code XK{n}.") for n in range(5)))
        assert await service.found("XK3", limit=1) == ["3"]
        assert await service.found("XK3", limit=1, mode=pb.SEARCH_MODE_DENSE) == ["0"]


async def test_a_passage_is_a_span_of_its_document_with_its_section(service):
    data = ("# Plans\n\n## Gold\n\n" + "Zoë paid 😀. Zoë left. " * 20 + "\n\n## Basic\n\nNo fee.").encode()
    upload = pb.File(name="plans.md", data=data)
    await service.upsert(pb.DocumentInput(id="plans", file=upload, url="https://x.test", metadata={"k": "v"}))
    text, passages = (await service.get("plans")).text, await service.search("Basic fee")
    assert len(passages) > 2
    assert all(text[passage.start : passage.end] == passage.text for passage in passages)
    best = passages[0]
    assert (best.title, best.section, best.url) == ("Plans", ["Plans", "Basic"], "https://x.test")
    assert (best.version, best.page, best.metadata) == (1, 0, {"k": "v"})


async def test_identical_parts_of_a_document_both_stay_citable(service):
    await service.put("a", "\n\n".join(["same " * 30, "other " * 30, "same " * 30]))
    first, second = await service.search("same", limit=2)
    assert first.text == second.text
    assert first.start < second.start


async def test_ties_fall_in_the_order_of_ids_however_many_there_are(service):
    await service.upsert(*(document(f"{n:03}", "The same words" + "." * n) for n in reversed(range(300))))
    for mode in (pb.SEARCH_MODE_HYBRID, pb.SEARCH_MODE_DENSE):
        assert await service.found("words", limit=3, mode=mode) == ["000", "001", "002"]


async def test_filter_keys_are_plain_text(service):
    keys = ["a.b", "a", "a[0]", 'say "hi"', "tags", "ключ"]
    await service.upsert(*(document(key, "Text.", metadata={key: "v"}) for key in keys))
    for key in keys:
        assert await service.found("text", where={key: ["v"]}) == [key]


async def test_a_filter_needs_every_key_and_any_of_its_values(service):
    tagged = {"a": ("hr", "2024"), "b": ("it", "2024"), "c": ("hr", "2023"), "d": ("law", "2024")}
    await service.upsert(
        *(document(k, "Text" + "." * ord(k), metadata={"team": t, "year": y}) for k, (t, y) in tagged.items())
    )
    assert await service.found("text", where={"team": ["hr", "it"], "year": ["2024"]}) == ["a", "b"]
    assert await service.found("text", where={"team": ["2024"]}) == []


async def test_a_bad_search_is_refused(embedded):
    cases = [
        ([], {}),
        (["ok", " "], {}),
        (["x" * 4001], {}),
        (["ok"] * 257, {}),
        (["ok"], {"limit": -1}),
        (["ok"], {"limit": 201}),
        (["ok"], {"mode": 9}),
        (["ok"], {"where": {"": ["v"]}}),
        (["ok"], {"where": {"k": []}}),
        (["ok"], {"where": {"k": ["v"] * 257}}),
    ]
    async with running(embedded) as service:
        for queries, options in cases:
            with pytest.raises(InvalidInputError):
                await service.search_all(queries, **options)


async def test_another_tenant_finds_nothing_on_any_path(service):
    await service.put("plan", "The merger plan.")
    await service.scoped(collection="board").put("plan", "The merger plan.")
    rival = service.scoped(tenant="rival")
    await rival.put("own", "Unrelated.")
    assert await service.found("merger") == ["plan"]
    assert (await rival.found("merger"), await rival.ids()) == (["own"], ["own"])
    assert await rival.counts() == {"default": 1}
    assert (await rival.delete("plan"))[0].error_code == "NOT_FOUND"
    for call in (
        rival.get("plan"),
        rival.get("plan", 1),
        service.scoped(tenant="rival", collection="board").ids(),
    ):
        with pytest.raises(NotFoundError):
            await call


async def test_a_restricted_document_is_visible_only_through_one_of_its_groups(service):
    await service.upsert(
        document("open", "Pay day."), document("pay", "Pay bands.", allowed_groups=["hr", "board"])
    )
    member = service.scoped(groups=["it", "hr"])
    assert (await member.found("bands"), await member.ids()) == (["pay", "open"], ["open", "pay"])
    assert (await member.counts(), (await member.get("pay")).allowed_groups) == (
        {"default": 2},
        ["board", "hr"],
    )
    for outsider in (service, service.scoped(groups=["it", "everyone"])):
        assert (await outsider.found("bands"), await outsider.ids()) == (["open"], ["open"])
        assert await outsider.counts() == {"default": 1}
        with pytest.raises(NotFoundError, match="no document 'pay'"):
            await outsider.get("pay")
    assert (await service.delete("pay"))[0].change == pb.CHANGE_DELETED


async def test_an_old_version_needs_its_own_groups_and_those_of_the_latest(service):
    await service.upsert(document("closed", "Open."), document("opened", "Secret.", allowed_groups=["hr"]))
    await service.upsert(document("closed", "Open.", allowed_groups=["hr"]), document("opened", "Redacted."))
    await service.delete("closed")
    for document_id in ("closed", "opened"):
        assert (await service.scoped(groups=["hr"]).get(document_id, 1)).version == 1
        with pytest.raises(NotFoundError):
            await service.get(document_id, 1)


async def test_sql_refuses_a_forbidden_passage_that_the_index_lets_through(replica, monkeypatch):
    monkeypatch.setattr("selfrag.retrieval.indexing.tags_of", lambda *_: ["everyone"])
    await replica.put("pay", "Pay bands.", allowed_groups=["hr"])
    assert await replica.found("pay") == []


async def test_refused_passages_above_the_cut_give_way_to_those_below_it(replica, monkeypatch):
    monkeypatch.setattr("selfrag.retrieval.indexing.tags_of", lambda *_: ["everyone"])
    secrets = [document(f"secret{n}", "Merger plans.", allowed_groups=["board"]) for n in range(3)]
    await replica.upsert(*secrets, document("near", "Merger news."), document("far", "Holiday rules."))
    assert await replica.found("merger plans", limit=2, mode=pb.SEARCH_MODE_DENSE) == ["near", "far"]


async def test_a_repeated_query_is_served_from_the_cache_whatever_its_spacing(service, embedder):
    await service.put("a", "Zoë left.")
    assert await service.search("Zoë left") == await service.search(" Zoe\u0308 \n left")
    assert embedder.queries == ["Zoë left"]


@pytest.mark.parametrize(("size", "embedded_queries"), [(0, "abaca"), (2, "abc")])
async def test_the_cache_keeps_the_most_recently_used(embedded, embedder, size, embedded_queries):
    retrieval = embedded.retrieval.model_copy(update={"cache_size": size})
    async with running(embedded.model_copy(update={"retrieval": retrieval}), embedder) as service:
        await service.put("a", "Text.")
        await service.search_all(list("abaca"))
    assert "".join(embedder.queries) == embedded_queries


async def test_a_cache_follows_every_write_on_another_replica(replica, cluster, qdrant):
    async with running(cluster, indexes=qdrant) as writer:
        await writer.put("a", "Limit 500.")
        assert await replica.texts("limit") == ["Limit 500."]
        await writer.put("a", "Limit 300.")
        assert await replica.texts("limit") == ["Limit 300."]
        await writer.put("b", "Another limit applies abroad.")
        assert await replica.found("limit") == ["a", "b"]
        await writer.put("a", "Limit 300.", allowed_groups=["hr"])
        assert await replica.found("limit") == ["b"]
        await writer.reindex()
        assert await replica.found("limit") == ["b"]
        await writer.delete("b")
        assert await replica.found("limit") == []


@pytest.mark.slow
async def test_the_real_embedder_finds_a_paraphrase(embedded):
    async with open_service(embedded) as servicer:
        await servicer.warm()
        service = Caller(servicer)
        await service.put("desks", "Every desk has two monitors and a keyboard. " * 60)
        await service.put("leave", "Staff receive 25 vacation days annually.")
        assert (await service.get("desks")).chunks > 1
        assert await service.found("How much holiday can I take?", limit=1) == ["leave"]
