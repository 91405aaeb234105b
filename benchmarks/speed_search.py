"""Search latency and recall in one large collection, in the retrieval service with its embedded stores.

A search covers the index, fusion and the SQL that checks and reads the hits. It leaves out the embedder,
the reranker and gRPC. The vectors and words are synthetic: search_corpus.py describes them. Recall is the
share of an exact search's ten passages that the timed search also returned.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import search_corpus as corpus
from harness import percentile, print_table

from selfrag.retrieval.entities import Namespace
from selfrag.retrieval.index.edge import HEAD_POINTS, EdgeStore
from selfrag.retrieval.service import open_service
from selfrag.retrieval.servicer import DocumentServicer
from selfrag.runtime.settings import Settings
from selfrag.v1 import documents_pb2 as pb

_NAMESPACE = Namespace("default", "default")
_WRITE_CHUNKS = 10_000
# Merging by doubling ends in parts of this size. Building them at once skips the smaller builds.
_PART_CHUNKS = 32 * HEAD_POINTS
# By name: the caller's groups, the filter and the mode.
_SEARCHES = {
    "Hybrid, no groups (80%)": ([], {}, pb.SEARCH_MODE_HYBRID),
    "Hybrid, five groups (85%)": (corpus.GROUPS[:5], {}, pb.SEARCH_MODE_HYBRID),
    "Hybrid, one area (8%)": ([], {"area": "3"}, pb.SEARCH_MODE_HYBRID),
    "Hybrid, one folder (0.8%)": ([], {"folder": "7"}, pb.SEARCH_MODE_HYBRID),
    "Dense, no groups (80%)": ([], {}, pb.SEARCH_MODE_DENSE),
}


class QueryEmbedder:
    def __init__(self, vectors: dict[str, list[float]]) -> None:
        self.embed_query = vectors.__getitem__

    def identity(self) -> str:
        return "synthetic@1"

    def width(self) -> int:
        return corpus.WIDTH


def main(chunks: list[int], queries: int, folder: Path | None) -> None:
    if any(size % corpus.BATCH_CHUNKS for size in chunks):
        raise SystemExit(f"give --chunks in multiples of {corpus.BATCH_CHUNKS}")
    rows = []
    for size in sorted(set(chunks)):
        with tempfile.TemporaryDirectory() as work:
            rows += asyncio.run(_measure((folder or Path(work)) / str(size), size, queries))
    print_table(["Chunks", "Search (share of chunks)", "Median ms", "p95 ms", "CPU ms", "Recall at 10"], rows)


async def _measure(folder: Path, size: int, queries: int) -> list[list[object]]:
    # The first half of the queries only warm the caches, so that no timed query has been seen before.
    vectors = corpus.queries(size, 2 * queries)
    warming, timed = list(vectors)[:queries], list(vectors)[queries:]
    store, rows = EdgeStore(folder / "index"), []
    settings = Settings(data_dir=folder, database_url=None, retrieval={"cache_size": 0})
    async with open_service(settings, embedder=QueryEmbedder(vectors), indexes=store) as service:
        await _fill(service, store, size)
        for name, search in _SEARCHES.items():
            await _search(service, warming, *search)
            used = time.process_time()
            seconds, found = await _search(service, timed, *search)
            cpu = (time.process_time() - used) / queries
            store.exact = True
            _, exact = await _search(service, timed, *search)
            store.exact = False
            recall = mean(
                len(hits & best) / len(best) for hits, best in zip(found, exact, strict=True) if best
            )
            times = [f"{1000 * value:.1f}" for value in (median(seconds), percentile(seconds, 0.95), cpu)]
            rows.append([f"{size:,}", name, *times, f"{recall:.3f}"])
    return rows


async def _fill(service: DocumentServicer, store: EdgeStore, size: int) -> None:
    """Leave the newest chunks unbuilt, nearly as many as can be, which is the slowest steady state."""
    catalog = service._catalog
    collection = await catalog.find_or_create(_NAMESPACE)
    built = size - HEAD_POINTS + corpus.BATCH_CHUNKS
    ends = {*range(_WRITE_CHUNKS, size, _WRITE_CHUNKS), built, size}
    for end in sorted(end for end in ends if end > collection.chunks):
        store.head_points = HEAD_POINTS if end == built else _PART_CHUNKS
        store.add(collection.index_name, await catalog.database.write(corpus.store, _NAMESPACE, end))
        store.wait_for_builds()
        print(f"{end:,} chunks", end="\r", file=sys.stderr)
    store.head_points = HEAD_POINTS
    store.count(collection.index_name)
    store.wait_for_builds()


async def _search(
    service: DocumentServicer, queries: list[str], groups: list[str], wanted: dict[str, str], mode: int
) -> tuple[list[float], list[set[str]]]:
    """Return each query's seconds and passage ids."""
    scope = {"tenant": _NAMESPACE.tenant, "collection": _NAMESPACE.collection, "groups": groups}
    conditions = [{"key": key, "values": [value]} for key, value in wanted.items()]
    seconds, found = [], []
    for query in queries:
        request = pb.SearchRequest(
            scope=scope, queries=[query], limit=10, mode=mode, filter={"conditions": conditions}
        )
        started = time.perf_counter()
        [result] = (await service.Search(request, None)).results
        seconds.append(time.perf_counter() - started)
        found.append({passage.id for passage in result.passages})
    return seconds, found
