"""The embedded index builds its graphs in the background, and answers the same before, during and after."""

import itertools
import json
import shutil
import socket
import sys
import uuid
from collections import namedtuple
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest
import qdrant_edge as edge

from selfrag.retrieval.embedder import document_terms, query_terms
from selfrag.retrieval.index import MissingIndexError, Point, Selector
from selfrag.retrieval.index import edge as embedded
from selfrag.retrieval.index.edge import EdgeStore

WIDTH, HEAD = 16, 40
ALL = Selector(("all",))
SELECTORS = [ALL, Selector(("all", "hr")), Selector(("hr",)), Selector(("all", "hr"), (("red", "blue"),))]
WORDS = [f"word{number}" for number in range(30)]
EAST = [1.0] + [0.0] * (WIDTH - 1)

# A build that connects to the test once it has started or finished, and then waits to be released.
HELD_BUILD = """
import socket, sys
from pathlib import Path
from selfrag.retrieval.index.edge.build import build

port, moment, work, *sources = sys.argv[1:]

def hold(now):
    if now == moment:
        socket.create_connection(("127.0.0.1", int(port))).recv(1)

hold("started")
build(Path(work), list(map(Path, sources)))
hold("finished")
"""


def points(start, end):
    """Four points share a key, and a quarter of the keys are restricted."""
    made = []
    for number in range(start, end):
        random, key = np.random.default_rng(number), number // 4
        tags = ["all" if key % 4 else "hr", ("red", "green", "blue")[key % 3]]
        terms = document_terms(" ".join(random.choice(WORDS, random.integers(12))))
        made.append(Point(f"{number:032x}", f"k{key}", tags, random.normal(size=WIDTH).tolist(), terms))
    return made


def write_as_released(folder, written):
    """Write an index with the calls of the first release, and return its open shard."""
    folder.mkdir(parents=True)
    config = edge.EdgeConfig(
        vectors={"dense": edge.EdgeVectorParams(WIDTH, edge.Distance.Cosine)},
        sparse_vectors={"bm25": edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf)},
        max_search_threads=1,
    )
    shard = edge.EdgeShard.create(str(folder), config)
    for field in ("key", "tags"):
        shard.update(edge.UpdateOperation.create_field_index(field, edge.PayloadSchemaType.Keyword))
    converted = [
        edge.Point(uuid.UUID(p.id), {"dense": p.dense, "bm25": p.sparse}, {"key": p.key, "tags": p.tags})
        for p in written
    ]
    shard.update(edge.UpdateOperation.upsert_points(converted))
    return shard


def having(*choices):
    return edge.Filter(
        must=[edge.FieldCondition("tags", match=edge.MatchAny(list(tags))) for tags in choices]
    )


@pytest.fixture
def assert_holds(tmp_path_factory):
    """Compare a store's hits and scores with those of Edge's own exact search of these points."""

    def check(store, expected):
        assert (store.names(), store.count("a")) == (["a"], len(expected))
        assert len(store.vectors("a", [expected[0].id, expected[-1].id, "f" * 32])) == 2
        with closing(write_as_released(tmp_path_factory.mktemp("reference") / "a", expected)) as shard:
            queries = {"dense": EAST, "bm25": query_terms("word1 word2 word17 absent")}
            for selector, (using, vector) in itertools.product(SELECTORS, queries.items()):
                idf = edge.SearchParams(idf=edge.IdfParams(having(selector.readers)))
                request = edge.QueryRequest(
                    len(expected),
                    query=edge.Query.Nearest(vector, using=using),
                    filter=having(selector.readers, *selector.conditions),
                    params=idf if using == "bm25" else None,
                )
                exact = {hit.id.hex: hit.score for hit in shard.query(request)}
                assert dict(store.nearest("a", vector, selector, 1_000)) == pytest.approx(exact, abs=1e-5)
                best = [score for _, score in store.nearest("a", vector, selector, 5)]
                assert best == pytest.approx(list(exact.values())[:5], abs=1e-5)

    return check


@pytest.fixture(autouse=True)
def _any_disk_will_do(monkeypatch):
    monkeypatch.setattr(embedded, "_SPARE_BYTES", 0)


@pytest.fixture
def store(tmp_path):
    with closing(EdgeStore(tmp_path, head_points=HEAD)) as store:
        store.create("a", WIDTH)
        yield store


@pytest.fixture
def held_build(monkeypatch):
    @contextmanager
    def hold(store, moment):
        """Fill the head, and keep its build waiting. Yield a socket that closes if the build is killed."""
        with socket.create_server(("127.0.0.1", 0)) as server, monkeypatch.context() as patch:
            port = str(server.getsockname()[1])
            patch.setattr(embedded, "BUILD_COMMAND", [sys.executable, "-c", HELD_BUILD, port, moment])
            server.settimeout(120)
            store.add("a", points(0, HEAD))
            with server.accept()[0] as connection:
                patch.undo()
                yield connection

    return hold


def graphs(folder):
    """The number of points in each graph on disk."""
    built = [part for part in folder.glob("a/parts/*") if any(part.rglob("hnsw_config.json"))]
    return sorted(len(np.load(part / "postings/ids.npy")) for part in built)


def test_an_index_of_the_first_release_answers_at_once_and_then_gains_a_graph(tmp_path, assert_holds):
    write_as_released(tmp_path / "a", points(0, 300)).close()
    for _ in ("upgraded", "reopened"):
        with closing(EdgeStore(tmp_path, head_points=HEAD)) as store:
            assert_holds(store, points(0, 300))
            store.wait_for_builds()
            assert graphs(tmp_path) == [300]
    assert sorted(path.name for path in (tmp_path / "a").iterdir()) == ["parts", "parts.json"]


@pytest.mark.parametrize("moment", ["started", "finished"])
def test_searches_and_writes_go_on_during_a_build_and_survive_it(
    store, held_build, assert_holds, tmp_path, moment
):
    with held_build(store, moment):
        store.add("a", points(HEAD, HEAD + 12))
        store.remove("a", ["k0", f"k{HEAD // 4 + 2}"])
        assert_holds(store, points(4, HEAD + 8))
        assert graphs(tmp_path) == []
    store.wait_for_builds()
    assert len(graphs(tmp_path)) == 1
    store.close()
    with closing(EdgeStore(tmp_path)) as reopened:
        assert_holds(reopened, points(4, HEAD + 8))


def test_parts_merge_by_doubling_and_shed_their_removed_points(store, assert_holds, tmp_path):
    for step, sizes in enumerate(([HEAD], [2 * HEAD], [HEAD, 2 * HEAD])):
        store.add("a", points(step * HEAD, (step + 1) * HEAD))
        store.wait_for_builds()
        assert graphs(tmp_path) == sizes
    assert_holds(store, points(0, 3 * HEAD))
    store.remove("a", [f"k{key}" for key in range(5)])
    store.wait_for_builds()
    assert graphs(tmp_path) == [3 * HEAD - 20]
    assert_holds(store, points(20, 3 * HEAD))
    store.remove("a", [f"k{key}" for key in range(HEAD)])
    store.wait_for_builds()
    assert (graphs(tmp_path), store.count("a"), store.nearest("a", EAST, ALL, 1)) == ([], 0, [])


def test_readable_points_are_found_behind_any_number_of_nearer_restricted_ones(store):
    nearer = [Point(f"{1_000 + n:032x}", "secret", ["hr"], EAST, document_terms("")) for n in range(60)]
    store.add("a", [*points(0, 200), *nearer])
    before = store.nearest("a", EAST, ALL, 10)
    store.wait_for_builds()
    assert dict(store.nearest("a", EAST, ALL, 10)) == pytest.approx(dict(before))


def test_a_graph_keeps_its_recall_under_broad_and_narrow_selectors(store):
    store.add("a", points(0, 3_000))
    store.wait_for_builds()
    queries = [point.dense for point in points(3_000, 3_020)]
    for selector in (*SELECTORS, Selector(("hr",), (("red",),))):
        found = []
        for store.exact in (False, True):
            found.append(
                {
                    (n, hit)
                    for n, query in enumerate(queries)
                    for hit, _ in store.nearest("a", query, selector, 10)
                }
            )
        assert len(found[0] & found[1]) >= 0.95 * 10 * len(queries)


def test_a_tag_or_key_does_not_match_a_longer_one_that_starts_with_it(store):
    store.add("a", points(0, 8))
    store.remove("a", ["k10"])
    assert (store.count("a"), store.nearest("a", EAST, Selector(("green2",)), 10)) == (8, [])


def test_closing_ends_a_build_and_the_next_store_does_it_again(store, held_build, assert_holds, tmp_path):
    with held_build(store, "finished") as build:
        store.close()
        assert build.recv(1) == b""
    with closing(EdgeStore(tmp_path, head_points=HEAD)) as reopened:
        assert_holds(reopened, points(0, HEAD))
        reopened.wait_for_builds()
    assert graphs(tmp_path) == [HEAD]


def test_dropping_an_index_ends_its_build_and_leaves_nothing(store, held_build, tmp_path, caplog):
    with held_build(store, "started") as build:
        store.drop("a")
        assert build.recv(1) == b""
    store.wait_for_builds()
    assert (list(tmp_path.iterdir()), caplog.text) == ([], "")


def test_a_build_is_kept_when_its_index_was_closed_to_make_room(tmp_path, held_build):
    with closing(EdgeStore(tmp_path, max_open_shards=1, head_points=HEAD)) as store:
        store.create("a", WIDTH)
        with held_build(store, "finished"):
            store.remove("a", ["k0"])
            store.create("b", WIDTH)
        store.wait_for_builds()
        assert (graphs(tmp_path), store.count("a")) == ([HEAD], HEAD - 4)


@pytest.mark.parametrize(
    ("script", "cause"), [("raise MemoryError", "MemoryError"), ("pass", "0 points instead of 40")]
)
def test_a_failed_build_is_logged_once_and_loses_nothing(
    store, assert_holds, monkeypatch, caplog, script, cause
):
    monkeypatch.setattr(embedded, "BUILD_COMMAND", [sys.executable, "-c", script])
    store.add("a", points(0, HEAD))
    store.wait_for_builds()
    assert_holds(store, points(0, HEAD))
    store.wait_for_builds()
    assert caplog.text.count(cause) == 1


def test_a_build_does_not_start_on_a_disk_that_it_would_fill(store, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1_000))
    store.add("a", points(0, HEAD))
    store.wait_for_builds()
    assert "of free disk space" in caplog.text
    assert (store.count("a"), (tmp_path / "a/parts").exists()) == (HEAD, False)


@pytest.mark.parametrize("damage", ["part", "postings", "shard", "manifest", "format"])
def test_an_index_that_lost_any_of_its_files_is_missing_or_short(store, tmp_path, damage):
    store.add("a", points(0, HEAD))
    store.wait_for_builds()
    store.close()
    manifest = tmp_path / "a/parts.json"
    listed = json.loads(manifest.read_text())
    built = tmp_path / "a" / listed["parts"][0]
    if damage == "manifest":
        manifest.unlink()
    elif damage == "format":
        manifest.write_text(json.dumps(listed | {"format": 2}))
    else:
        shutil.rmtree({"part": built, "postings": built / "postings", "shard": built / "segments"}[damage])
    with closing(EdgeStore(tmp_path)) as reopened, suppress(MissingIndexError):
        assert reopened.count("a") < HEAD
