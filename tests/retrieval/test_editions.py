"""Effective dates, superseding, copies and folders."""

import pytest

from selfrag.errors import InvalidInputError
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.passage_pb2 import Filter


async def found(service, **dates):
    request = pb.SearchRequest(scope=service.scope, queries=["mileage"], filter=Filter(**dates))
    [result] = (await service.servicer.Search(request, None)).results
    return sorted(passage.document_id for passage in result.passages)


async def put_file(service, document_id, text, **fields):
    file = pb.File(name=document_id.rpartition("/")[2], data=text.encode())
    [change] = await service.upsert(pb.DocumentInput(id=document_id, file=file, **fields))
    return change


@pytest.fixture
async def editions(service):
    dates = {
        "2021": pb.Edition(effective_from="2021-01-01"),
        "2025": pb.Edition(effective_from="2025-01-01", supersedes=["2021"]),
        "future": pb.Edition(effective_from="2999-01-01", supersedes=["2025"]),
        "summer": pb.Edition(effective_from="2022-06-01", effective_until="2022-08-31"),
        "undated": None,
    }
    for name, edition in dates.items():
        await service.put(name, f"The mileage rate of {name}.", edition=edition)
    return service


async def test_a_search_uses_what_was_in_force_on_its_day(editions):
    expected = {
        "": ["2025", "undated"],
        "2020-12-31": ["undated"],
        "2022-08-31": ["2021", "summer", "undated"],
        "2024-12-31": ["2021", "undated"],
        "2025-01-01": ["2025", "undated"],
        "2999-01-01": ["future", "undated"],
    }
    assert {day: await found(editions, as_of=day) for day in expected} == expected


async def test_a_range_finds_editions_whether_or_not_they_are_in_force(editions):
    assert await found(editions, effective_from_latest="2022-06-01") == ["2021", "summer"]
    assert await found(editions, effective_from_earliest="2025-01-01") == ["2025", "future"]
    assert await found(editions, effective_from_latest="2024-01-01", as_of="2023-01-01") == ["2021"]


async def test_dates_reach_passages_survive_a_reindex_and_lapse_with_their_document(editions):
    await editions.reindex()
    assert list((await editions.get("2025")).edition.supersedes) == ["2021"]
    assert {p.document_id: p.effective_from for p in await editions.search("mileage")} == {
        "2025": "2025-01-01",
        "undated": "",
    }
    await editions.delete("2025")
    assert await found(editions) == ["2021", "undated"]


async def test_a_document_supersedes_another_only_for_those_who_can_read_it(service):
    await service.put("old", "The old mileage rate.")
    await service.put(
        "new", "A new mileage rate.", edition=pb.Edition(supersedes=["old"]), allowed_groups=["hr"]
    )
    await service.scoped(tenant="other").put("x", "Mileage.", edition=pb.Edition(supersedes=["old"]))
    assert (await found(service), await found(service.scoped(groups=["hr"]))) == (["old"], ["new"])


async def test_changing_only_a_date_makes_a_new_version(service):
    edition = pb.Edition(effective_from="2021-01-01")
    changes = [await service.put("a", "Mileage.", edition=given) for given in (None, edition, edition)]
    assert [change.change for change in changes] == [
        pb.CHANGE_CREATED,
        pb.CHANGE_UPDATED,
        pb.CHANGE_UNCHANGED,
    ]


async def test_a_bad_date_is_refused_with_the_cause(service):
    assert "not a date" in (await service.put("a", "A.", edition=pb.Edition(effective_from="1/2/2025"))).error
    backwards = pb.Edition(effective_from="2025-01-01", effective_until="2024-01-01")
    assert "before it takes effect" in (await service.put("a", "A.", edition=backwards)).error
    with pytest.raises(InvalidInputError, match="'yesterday' is not a date"):
        await found(service, as_of="yesterday")


async def test_a_range_that_runs_backwards_is_refused(service):
    with pytest.raises(InvalidInputError, match="ends on 2020-01-01, before it starts on 2025-12-31"):
        await found(service, effective_from_earliest="2025-12-31", effective_from_latest="2020-01-01")


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("2025-01-15T09:00:00Z", "2025-01-15"),
        ("2025-01-15 09:00", "2025-01-15"),
        ("2025-01-015", ""),
        ("1 March 2024", ""),
    ],
)
async def test_a_date_in_front_matter_is_read_whole_but_for_its_time(service, written, stored):
    change = await put_file(service, "a.md", f"---\neffective: {written}\n---\nMileage.")
    assert (await service.get("a.md")).edition.effective_from == stored
    assert [f"{written!r} is not a date" in warning for warning in change.warnings] == [True] * (not stored)


async def test_front_matter_gives_the_dates_and_names_its_neighbour(service):
    await put_file(service, "hr/old.md", "The old mileage rate.")
    await put_file(service, "old.md", "Another mileage rate.")
    matter = "---\neffective: 2025-01-01\nexpires: never\nsupersedes: old.md\n---\n"
    change = await put_file(service, "hr/new.md", f"{matter}The new mileage rate.")
    assert "'expires' was ignored" in change.warnings[0]
    assert (await service.get("hr/new.md")).edition == pb.Edition(
        effective_from="2025-01-01", supersedes=["hr/old.md"]
    )
    assert await found(service) == ["hr/new.md", "old.md"]


async def test_copies_take_one_place_and_each_caller_gets_a_copy_that_they_may_read(service):
    for team in range(30):
        await put_file(
            service, f"team-{team}/refund {team}.txt", "Refund, refund.", allowed_groups=[f"g{team}"]
        )
    await put_file(service, "finance.txt", "A refund takes six days.")
    everyone = service.scoped(groups=[f"g{team}" for team in range(30)])
    assert await everyone.texts("refund", limit=2) == ["Refund, refund.", "A refund takes six days."]
    assert await service.scoped(groups=["g17"]).found("refund") == ["team-17/refund 17.txt", "finance.txt"]


async def test_the_same_words_under_another_heading_or_title_are_no_copy(service):
    await put_file(service, "a.md", "# Gifts\n\n## Allowed\n\nTickets.\n\n## Not allowed\n\nTickets.")
    await service.put("gold", "The limit is 500.", title="Gold")
    await service.put("silver", "The limit is 500.", title="Silver")
    assert sum("Tickets" in text for text in await service.texts("tickets")) == 2
    assert {"gold", "silver"} <= set(await service.found("limit"))


async def test_a_files_folder_is_searched_with_it_and_stays_out_of_its_title(service):
    for country, days in (("Canada", 15), ("Germany", 30), ("Japan", 20)):
        await put_file(service, f"{country}/leave.md", f"# Leave\n\nStaff get {days} days.")
    [best] = await service.search("leave in Germany", limit=1)
    assert (best.document_id, best.folder, best.title) == ("Germany/leave.md", "Germany", "Leave")
