"""Races, crashes and outages."""

import asyncio
import itertools
import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from selfrag.errors import UnavailableError
from selfrag.retrieval.store import claims, tables
from selfrag.runtime.settings import RetrievalSettings, Settings
from selfrag.v1 import documents_pb2 as pb
from tests.retrieval.harness import document, running


class Crash(Exception):
    pass


@contextmanager
def crashing_at(step, qdrant):
    """Fail at the numbered commit, or on either side of a call to the index."""
    steps = itertools.count()

    def hook(_moment):
        if next(steps) == step:
            raise Crash

    qdrant.hook = hook
    sa.event.listen(sa.Engine, "commit", hook)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "commit", hook)
        qdrant.hook = lambda moment: None


@pytest.fixture
def sweep_later(replica, monkeypatch):
    """Let every lease run out, then sweep, as any write does."""
    hours = itertools.count(1)

    async def sweep():
        ahead = timedelta(hours=next(hours))
        monkeypatch.setattr(claims, "now", lambda: tables.now() + ahead)
        await replica.delete("nothing")

    return sweep


@pytest.mark.parametrize("operation", ["update", "delete", "reindex"])
async def test_a_crash_at_any_step_leaves_the_old_state_or_the_new(replica, qdrant, sweep_later, operation):
    run, after = {
        "update": (lambda: replica.put("a", "Limit 300."), ["Limit 300."]),
        "delete": (lambda: replica.delete("a"), []),
        "reindex": (replica.reindex, ["Limit 500."]),
    }[operation]
    for step in itertools.count():
        await replica.put("a", "Limit 500.")
        try:
            with crashing_at(step, qdrant):
                await run()
            break
        except Crash:
            found = await replica.texts(f"limit {step}")
            assert found in (["Limit 500."], after)
            assert found == [(await replica.get(document_id)).text for document_id in await replica.ids()]
            await sweep_later()
            assert qdrant.sizes() == [len(found)]
    assert step > 3
    assert (await replica.texts("limit"), qdrant.sizes()) == (after, [len(after)])


async def test_a_crash_while_a_collection_is_made_leaves_no_stray_index(replica, qdrant, sweep_later):
    await replica.put("a", "Text.")
    for step in range(5):
        with pytest.raises(Crash), crashing_at(step, qdrant):
            await replica.scoped(collection="new").put("a", "Text.")
    await sweep_later()
    assert len(qdrant.sizes()) == len(await replica.counts())


KILLED = """
import asyncio, os, sys
from selfrag.retrieval.store import writes
from selfrag.runtime.settings import RetrievalSettings, Settings
from tests.retrieval.harness import running

async def main():
    async with running(Settings(data_dir=sys.argv[1], database_url=None, retrieval=RetrievalSettings())) as s:
        await s.put("a", "Limit 500.")
        writes.switch = lambda *_: os._exit(9)
        await s.put("a", "Limit 300.")

asyncio.run(main())
"""


@pytest.mark.slow
def test_an_embedded_process_that_dies_keeps_what_it_acknowledged_and_nothing_else(embedded):
    from selfrag.retrieval.index.edge import EdgeStore

    command = [sys.executable, "-c", KILLED, str(embedded.data_dir)]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 9
    (folder,) = (embedded.data_dir / "index").iterdir()
    store = EdgeStore(folder.parent)
    assert store.count(folder.name) == 2

    async def restart():
        async with running(embedded, indexes=store) as service:
            return await service.texts("limit"), store.count(folder.name)

    assert asyncio.run(restart()) == (["Limit 500."], 1)


@pytest.mark.parametrize("moment", ["before add", "after add"])
@pytest.mark.parametrize("first_version", [True, False])
async def test_a_delete_during_ingestion_wins(replica, qdrant, moment, first_version):
    if not first_version:
        await replica.put("a", "Limit 500.")

    async def delete():
        assert (await replica.delete("a"))[0].change == pb.CHANGE_DELETED

    qdrant.once(moment, delete)
    lost, kept = await replica.upsert(document("a", "Limit 300."), document("b", "Other."))
    assert (lost.error_code, kept.change) == ("ABORTED", pb.CHANGE_CREATED)
    assert (await replica.found("limit"), await replica.ids(), qdrant.sizes()) == (["b"], ["b"], [1])


@pytest.mark.parametrize(
    ("rival", "outcome"), [("Theirs.", pb.CHANGE_FAILED), ("Mine.", pb.CHANGE_UNCHANGED)]
)
async def test_of_two_concurrent_upserts_one_is_stored(replica, qdrant, rival, outcome):
    qdrant.once("after add", lambda: replica.put("a", rival))
    assert (await replica.put("a", "Mine.")).change == outcome
    assert (await replica.texts("mine"), qdrant.sizes()) == ([rival], [1])


async def test_a_sweep_spares_the_points_of_a_write_in_progress(replica, qdrant):
    await replica.put("old", "Old.")
    qdrant.once("after add", lambda: replica.delete("old"))
    await replica.put("new", "New.")
    assert (await replica.found("new"), qdrant.sizes()) == (["new"], [1])


@pytest.mark.parametrize("moment", ["before add", "after add"])
async def test_a_write_that_outlasts_its_lease_fails_and_is_swept(replica, qdrant, sweep_later, moment):
    qdrant.once(moment, sweep_later)
    assert (await replica.put("a", "Slow.")).error_code == "ABORTED"
    assert (await replica.ids(), qdrant.sizes()) == ([], [0])


async def test_a_search_that_a_new_version_overtakes_still_finds_the_document(replica, qdrant):
    await replica.put("a", "Limit 500.")
    qdrant.once("after nearest", lambda: replica.put("a", "Limit 300."))
    assert await replica.texts("limit", mode=pb.SEARCH_MODE_DENSE) == ["Limit 300."]


async def test_unswept_points_do_not_crowd_out_live_ones(replica, qdrant):
    await replica.upsert(
        document("live", "One limit among other words."), *(document(str(n), "Limit.") for n in range(150))
    )

    def refuse_removal(moment):
        if moment == "before remove":
            raise UnavailableError("down")

    qdrant.hook = refuse_removal
    await replica.delete(*map(str, range(150)))
    assert (await replica.found("limit", limit=1), qdrant.sizes()) == (["live"], [151])


async def test_replicas_that_write_at_once_agree(replica, cluster, qdrant):
    async def write(caller, name):
        return [await caller.put("shared", f"From {name} {n}.") for n in range(5)]

    async with running(cluster, indexes=qdrant) as other:
        runs = await asyncio.gather(*(write(writer, n) for n, writer in enumerate([replica, other] * 2)))
    versions = sorted(change.version for run in runs for change in run if not change.error)
    assert versions == list(range(1, len(versions) + 1))
    assert (await replica.texts("from"), qdrant.sizes()) == ([(await replica.get("shared")).text], [1])


@pytest.mark.slow
async def test_a_database_outage_is_unavailable_and_then_passes(postgres_server, postgres_url, qdrant):
    settings = Settings(database_url=postgres_url, retrieval=RetrievalSettings(qdrant_url="unused"))
    name = postgres_url.rpartition("/")[2]
    async with running(settings, indexes=qdrant) as service:
        await service.put("a", "Text.")
        with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name]
            )
            with pytest.raises(UnavailableError, match="documents database"):
                await service.search("text")
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert await service.found("text") == ["a"]
