"""The contract that both index stores keep, and each one's own failures."""

import json
import os
import socket
import ssl
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock

import pytest

from selfrag.errors import InvalidInputError, PreconditionError, UnavailableError
from selfrag.retrieval.embedder import document_terms, query_terms
from selfrag.retrieval.index import MissingIndexError, Point, Selector
from selfrag.retrieval.index.edge import EdgeStore
from selfrag.retrieval.index.qdrant import QdrantStore, connect
from selfrag.runtime.settings import RetrievalSettings
from tests.gateway.identity.certificates import Authority
from tests.retrieval.harness import QDRANT_URL, qdrant_client

pytestmark = pytest.mark.filterwarnings(
    "ignore:Payload indexes have no effect", "ignore:Local mode performs exact"
)

ALL = Selector(("all",))


@pytest.fixture(params=["edge", "qdrant"])
def open_store(request, tmp_path):
    if request.param == "edge":
        return lambda: EdgeStore(tmp_path)
    return lambda: QdrantStore(qdrant_client(path=str(tmp_path)))


@pytest.fixture
def store(open_store):
    store = open_store()
    store.create("a", 2)
    yield store
    store.close()


def point(number, text="words", dense=(1.0, 0.0), key="key", tags=("all",)):
    return Point(f"{number:032x}", key, list(tags), list(dense), document_terms(text))


def numbers(hits):
    return [int(point_id, 16) for point_id, _ in hits]


def test_dense_hits_come_best_first_with_their_cosines(store):
    store.add("a", [point(1, dense=(0.0, 2.0)), point(2, dense=(3.0, 4.0)), point(3, dense=(5.0, 0.0))])
    hits = store.nearest("a", [1.0, 0.0], ALL, 2)
    assert hits == [(f"{3:032x}", pytest.approx(1.0)), (f"{2:032x}", pytest.approx(0.6))]


def test_bm25_matches_stems_and_favours_rare_words(store):
    store.add("a", [point(1, "fee"), point(2, "fee"), point(3, "transfers"), point(4, "holiday")])
    found = numbers(store.nearest("a", query_terms("transfer fees"), ALL, 10))
    assert (found[0], sorted(found)) == (3, [1, 2, 3])


def test_a_point_needs_one_reader_tag_and_one_tag_of_each_condition(store):
    tags = [("all", "red", "big"), ("hr", "blue", "big"), ("all", "red"), ("legal", "red", "big")]
    store.add("a", [point(number, tags=point_tags) for number, point_tags in enumerate(tags)])
    selector = Selector(("all", "hr"), (("red", "blue"), ("big",)))
    for vector in ([1.0, 0.0], query_terms("words")):
        assert sorted(numbers(store.nearest("a", vector, selector, 10))) == [0, 1]


@pytest.mark.parametrize("others", [0, 1, 500])
def test_a_reader_tag_counts_among_any_number_of_others(store, others):
    store.add("a", [point(1, tags=("hr",)), point(2, tags=("legal",))])
    selector = Selector((*map(str, range(others)), "hr"))
    for vector in ([1.0, 0.0], query_terms("words")):
        assert numbers(store.nearest("a", vector, selector, 10)) == [1]


def test_removing_no_keys_removes_nothing(store):
    store.add("a", [point(1)])
    store.remove("a", [])
    assert store.count("a") == 1


def test_unreadable_removed_and_foreign_points_do_not_weigh_on_bm25(store):
    store.add("a", [point(1, "merger"), point(2, "holiday")])
    before = store.nearest("a", query_terms("merger"), ALL, 10)
    store.create("b", 2)
    store.add("b", [point(3, "merger")])
    store.add("a", [point(4, "merger", tags=("board",)), point(5, "merger", key="old")])
    store.remove("a", ["old"])
    assert store.nearest("a", query_terms("merger"), ALL, 10) == before


def test_a_point_with_no_terms_is_still_found_by_its_dense_vector(store):
    store.add("a", [point(1, "the")])
    assert numbers(store.nearest("a", [1.0, 0.0], ALL, 10)) == [1]


def test_writes_and_removals_outlive_the_store(open_store):
    first = open_store()
    first.create("a", 2)
    first.add("a", [point(1, key="old"), point(2, key="old"), point(3, key="new")])
    first.remove("a", ["old", "never written"])
    first.close()
    second = open_store()
    assert (second.count("a"), numbers(second.nearest("a", [1.0, 0.0], ALL, 10))) == (1, [3])
    second.close()


def test_a_dropped_index_is_missing_and_can_be_dropped_again(store):
    store.drop("a")
    store.drop("a")
    for call in (
        lambda: store.count("a"),
        lambda: store.add("a", [point(1)]),
        lambda: store.remove("a", ["key"]),
        lambda: store.nearest("a", [1.0, 0.0], ALL, 1),
    ):
        with pytest.raises(MissingIndexError):
            call()


def test_edge_reopens_a_shard_that_it_closed_to_make_room(tmp_path):
    store = EdgeStore(tmp_path, max_open_shards=1)
    store.create("a", 2)
    store.add("a", [point(1)])
    store.create("b", 2)
    assert [store.count("a"), store.count("b")] == [1, 0]
    store.close()


def test_edge_does_not_take_an_index_in_use_for_a_lost_one(tmp_path):
    holder = EdgeStore(tmp_path)
    holder.create("a", 2)
    with pytest.raises(PreconditionError, match="another process"):
        EdgeStore(tmp_path).count("a")
    holder.close()


def test_a_qdrant_collection_gets_a_graph_over_int8_vectors_and_its_hits_are_scored_again():
    client = Mock(wraps=qdrant_client(location=":memory:"))
    with closing(QdrantStore(client)) as store:
        store.create("a", 2)
        store.nearest("a", [1.0, 0.0], ALL, 32)
    made, asked = client.create_collection.call_args.kwargs, client.query_points.call_args.kwargs
    assert (made["hnsw_config"].m, made["quantization_config"].scalar.type) == (16, "int8")
    search = asked["search_params"]
    assert (search.quantization.rescore, search.quantization.oversampling, search.acorn.enable) == (
        True,
        4,
        True,
    )


def test_a_qdrant_that_does_not_listen_is_unavailable():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        store = connect(RetrievalSettings(qdrant_url=f"http://127.0.0.1:{deaf.getsockname()[1]}"))
        with pytest.raises(UnavailableError, match="Qdrant"):
            store.count("a")
        store.close()


@contextmanager
def replying(status=200, body='{"result": {"count": 7}}', version="1.19.0", tls=None):
    """Yield the port of a server that gives its version, and this reply to any other call."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def do_GET(self):
            self.reply(200, json.dumps({"title": "qdrant", "version": version}))

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(status, body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def count_at(url, **settings):
    with closing(connect(RetrievalSettings(qdrant_url=url, **settings))) as store:
        return store.count("a")


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [
        (404, MissingIndexError, None),
        (403, PreconditionError, "QDRANT_API_KEY"),
        (400, PreconditionError, "the cause"),
        (429, UnavailableError, None),
        (503, UnavailableError, "the cause"),
    ],
)
def test_qdrant_statuses_become_our_errors(status, error, message):
    with replying(status, '{"status": {"error": "the cause"}}') as port, pytest.raises(error, match=message):
        count_at(f"http://127.0.0.1:{port}")


@pytest.mark.parametrize(("version", "warned"), [("1.18.3", True), ("1.19.0", False), ("1.100.1", False)])
def test_a_qdrant_that_cannot_scope_idf_is_named_in_the_log(version, warned, caplog):
    with replying(version=version) as port:
        assert count_at(f"http://127.0.0.1:{port}") == 7
    assert (f"Qdrant {version} lets restricted documents" in caplog.text) == warned


def test_a_url_with_no_port_tries_the_schemes_own_port_and_then_qdrants(monkeypatch):
    asked = []

    def refuse(_client, request, **_options):
        asked.append(str(request.url))
        raise ConnectionRefusedError

    monkeypatch.setattr("httpx.Client.send", refuse)
    with pytest.raises(UnavailableError):
        count_at("https://qdrant.example")
    assert [url.rstrip("/") for url in asked] == ["https://qdrant.example", "https://qdrant.example:6333"]


def test_a_private_authority_is_trusted_only_when_the_setting_names_it(tmp_path):
    authority = Authority(tmp_path, "authority")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue("qdrant"))
    with replying(tls=tls) as port:
        assert count_at(f"https://127.0.0.1:{port}", qdrant_ca_file=authority.file) == 7
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            count_at(f"https://127.0.0.1:{port}")


@pytest.mark.skipif("TEST_QDRANT_PEER_URL" not in os.environ, reason="it needs a cluster of two Qdrant nodes")
def test_a_replicated_index_is_on_both_nodes_and_each_reads_the_others_writes():
    one, other = (
        connect(RetrievalSettings(qdrant_url=url, qdrant_replication_factor=2))
        for url in (QDRANT_URL, os.environ["TEST_QDRANT_PEER_URL"])
    )
    one.create("a", 2)
    placed = qdrant_client().collection_cluster_info("selfrag-a")
    assert len(placed.local_shards) == len(placed.remote_shards) == placed.shard_count
    one.add("a", [point(number, key=f"k{number % 2}") for number in range(40)])
    other.remove("a", ["k1"])
    for store in (one, other):
        assert sorted(numbers(store.nearest("a", query_terms("words"), ALL, 50))) == list(range(0, 40, 2))


def test_a_qdrant_url_of_another_scheme_names_the_setting():
    with pytest.raises(InvalidInputError, match="QDRANT_URL"):
        connect(RetrievalSettings(qdrant_url="ftp://127.0.0.1"))
