"""Upserting, deleting, reading and listing."""

import pytest

from selfrag import limits
from selfrag.errors import InvalidInputError, NotFoundError
from selfrag.v1 import documents_pb2 as pb
from tests.retrieval.harness import document


def file(name, data, **fields):
    return pb.DocumentInput(id=name, file=pb.File(name=name, data=data), **fields)


async def test_only_the_new_version_is_found_and_the_old_one_stays_readable(service):
    await service.put("card", "The limit is 500.\n\n" + "Filler about the limit. " * 30)
    assert "500" in " ".join(await service.texts("limit"))
    change = await service.put("card", "The limit is 300.")
    assert (change.change, change.version, change.chunks) == (pb.CHANGE_UPDATED, 2, 1)
    assert await service.texts("limit") == ["The limit is 300."]
    old, new = await service.get("card", 1), await service.get("card")
    assert (old.text[:17], old.current, new.version, new.current) == ("The limit is 500.", False, 2, True)


async def test_an_unchanged_document_is_not_embedded_again(service, embedder):
    await service.put("a", "Text.", allowed_groups=["x", "y"], metadata={"k": "v", "l": "w"})
    change = await service.put("a", "Text.", allowed_groups=["y", "x", "y"], metadata={"l": "w", "k": "v"})
    assert (change.change, change.version, change.chunks) == (pb.CHANGE_UNCHANGED, 1, 1)
    assert len(embedder.documents) == 1


async def test_any_field_but_the_source_makes_a_new_version(service):
    fields = {}
    await service.put("a", "Text.")
    for more in ({"title": "T"}, {"url": "u"}, {"metadata": {"k": "v"}}, {"allowed_groups": ["g"]}):
        fields |= more
        assert (await service.put("a", "Text.", **fields)).change == pb.CHANGE_UPDATED


async def test_the_same_words_under_new_structure_make_a_new_version(service):
    await service.upsert(file("a.md", b"Fees\n\nNone.", title="T"))
    (change,) = await service.upsert(file("a.md", b"## Fees\n\nNone.", title="T"))
    assert change.change == pb.CHANGE_UPDATED
    assert (await service.get("a.md", 1)).text == (await service.get("a.md", 2)).text


async def test_a_document_that_only_moved_is_re_owned(service, embedder):
    await service.put("a", "Text.", source="/old")
    assert (await service.put("a", "Text.", source="/new")).change == pb.CHANGE_UNCHANGED
    assert (await service.ids(source="/old"), await service.ids(source="/new")) == ([], ["a"])
    assert len(embedder.documents) == 1


@pytest.mark.parametrize("text", ["First.", "Second."])
async def test_an_id_from_another_source_is_refused_until_it_is_deleted(service, text):
    await service.put("README.md", "First.", source="/one")
    rival = document("README.md", text, source="/two")
    (change,) = await service.upsert(rival, same_source_only=True)
    assert change.error_code == "ALREADY_EXISTS"
    assert all(word in change.error for word in ("/one", "--prefix", "--replace"))
    await service.delete("README.md")
    assert (await service.upsert(rival, same_source_only=True))[0].change == pb.CHANGE_CREATED


async def test_a_deleted_document_is_readable_only_by_number_and_its_number_is_not_reused(service):
    await service.put("a", "Gone soon.")
    assert await service.found("gone") == ["a"]
    deleted, unknown, bad = await service.delete("a", "b", "\0")
    assert (deleted.change, deleted.version) == (pb.CHANGE_DELETED, 1)
    assert (unknown.error_code, bad.error_code) == ("NOT_FOUND", "INVALID_ARGUMENT")
    assert (await service.found("gone"), await service.ids()) == ([], [])
    with pytest.raises(NotFoundError):
        await service.get("a")
    assert (await service.get("a", 1)).text == "Gone soon."
    assert (await service.delete("a"))[0].error_code == "NOT_FOUND"
    change = await service.put("a", "Gone soon.")
    assert (change.change, change.version) == (pb.CHANGE_CREATED, 2)


async def test_text_is_stored_verbatim_even_with_a_nul(service):
    text, odd = "  Zoë\0 paid 😀.\r\n\r\nZoë left. ", "x\0y"
    await service.put("a", text, title=odd, url=odd, source=odd, metadata={odd: odd}, allowed_groups=[odd])
    reader = service.scoped(groups=[odd])
    stored = await reader.get("a")
    assert (stored.text, stored.title, stored.url, stored.metadata) == (text, odd, odd, {odd: odd})
    assert await reader.ids(source=odd) == ["a"]
    (passage,) = await reader.search("paid\0", where={odd: [odd]})
    assert passage.text == text[passage.start : passage.end]


async def test_bad_documents_are_refused_one_by_one_and_the_rest_go_in(service):
    refused = {
        "id is empty": document(" ", "Text."),
        "control character": document("a\nb", "Text."),
        "over the limit of 512": document("x" * 513, "Text."),
        "text is empty": document("blank", " \n"),
        "same id": document("good", "Other text."),
        "file is empty": file("empty.txt", b""),
        "unsupported suffix": file("a.exe", b"MZ"),
        "33 metadata keys": document("m", "Text.", metadata={str(n): "" for n in range(33)}),
        "allowed groups is empty": document("g", "Text.", allowed_groups=[""]),
        "the title has": document("t", "Text.", title="x" * 5000),
    }
    first, *changes, last = await service.upsert(
        document("good", "Text."), *refused.values(), document("😀" * limits.ID_CHARACTERS, "Text.")
    )
    assert (first.change, last.change) == (pb.CHANGE_CREATED, pb.CHANGE_CREATED)
    for cause, change in zip(refused, changes, strict=True):
        assert (change.error_code, cause in change.error) == ("INVALID_ARGUMENT", True), change.error
    assert (await service.delete("empty.txt"))[0].error_code == "NOT_FOUND"


async def test_an_empty_or_oversized_batch_is_refused_whole(service):
    for count in (0, limits.BATCH_DOCUMENTS + 1):
        with pytest.raises(InvalidInputError):
            await service.upsert(*(document(str(n), "Text.") for n in range(count)))


async def test_a_dry_run_reports_and_changes_nothing(service, embedder):
    await service.upsert(document("same", "Text."), document("edited", "Text."))
    batch = document("same", "Text."), document("edited", "New."), document("new", "New."), file("e.md", b"")
    preview = await service.upsert(*batch, dry_run=True)
    await service.scoped(collection="other").upsert(*batch, dry_run=True)
    assert (len(embedder.documents), await service.counts()) == (2, {"default": 2})
    assert preview == await service.upsert(*batch)


async def test_pages_follow_code_point_order(service):
    ids = ["B", "Z", "a", "b c", "é"]
    await service.upsert(*(document(document_id, "Text.") for document_id in reversed(ids)))
    first = await service.page(page_size=3)
    second = await service.page(page_size=2, page_token=first.next_page_token)
    assert [stored.id for stored in (*first.documents, *second.documents)] == ids
    assert (second.next_page_token, first.documents[0].text) == ("", "")
    for options in ({"page_token": "nonsense"}, {"page_token": "1.AA=="}, {"page_size": 1001}):
        with pytest.raises(InvalidInputError):
            await service.page(**options)


async def test_the_default_collection_exists_before_any_ingest_and_no_other_does(service):
    assert (await service.search("Mars"), await service.ids()) == ([], [])
    assert (await service.counts(), (await service.reindex()).documents) == ({"default": 0}, 0)
    assert (await service.delete("a"))[0].error_code == "NOT_FOUND"
    other = service.scoped(collection="hr")
    for call in (other.search("x"), other.ids(), other.get("a"), other.delete("a"), other.reindex()):
        with pytest.raises(NotFoundError, match="selfrag ingest --collection hr"):
            await call
