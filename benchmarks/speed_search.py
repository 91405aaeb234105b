"""Search latency and memory as one collection grows, in the retrieval service with its embedded stores.

A search covers the index, fusion and the SQL that checks and reads the hits. It leaves out the embedder,
the reranker and gRPC. Vectors are random. A chunk has 71 to 140 words, drawn with the frequencies of
Zipf's law. The caller has no groups and no filter.
"""

import asyncio
import os
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
from harness import megabytes, percentile, print_table

from selfrag.retrieval.service import open_service
from selfrag.retrieval.servicer import DocumentServicer
from selfrag.runtime.settings import Settings
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.scope_pb2 import Scope

_WIDTH = 384
_CHUNK_WORDS, _QUERY_WORDS = 140, 6
_DOCUMENT_CHUNKS, _BATCH_CHUNKS = 10, 1_000
_SCOPE = Scope(tenant="default", collection="default")
_WORDS = np.array([f"w{number}" for number in range(50_000)])
# The first 50 ranks would be stop words. The commonest word left is in a quarter of the chunks.
_CUMULATIVE = np.cumsum(1 / np.arange(51, 51 + len(_WORDS)))

_random = np.random.default_rng(0)
_ids = map(str, count())


class RandomEmbedder:
    def identity(self) -> str:
        return "random@1"

    def width(self) -> int:
        return _WIDTH

    def chunk_tokens(self) -> int:
        return _CHUNK_WORDS

    def count_tokens(self, text: str) -> int:
        return len(text.split())

    def embed_document(self, text: str) -> list[float]:
        return _random.standard_normal(_WIDTH).tolist()

    embed_query = embed_document


def main(chunks: list[int], queries: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        rows = asyncio.run(_measure(Path(work), sorted(set(chunks)), queries))
    times = [f"{mode} {figure} ms" for mode in ("Hybrid", "Dense") for figure in ("median", "p95", "CPU")]
    print_table(["Chunks", *times, "Added memory MB", "Seconds to index"], rows)


async def _measure(folder: Path, sizes: list[int], queries: int) -> list[list[object]]:
    rows, indexed, indexing = [], 0, 0.0
    settings = Settings(data_dir=folder, retrieval={"cache_size": 0})
    async with open_service(settings, embedder=RandomEmbedder()) as service:
        empty = megabytes(os.getpid())
        for size in sizes:
            started = time.perf_counter()
            while indexed < size:
                indexed += await _add(service, min(size - indexed, _BATCH_CHUNKS))
            indexing += time.perf_counter() - started
            hybrid = await _search(service, pb.SEARCH_MODE_HYBRID, queries)
            dense = await _search(service, pb.SEARCH_MODE_DENSE, queries)
            added = round(megabytes(os.getpid()) - empty)
            rows.append([f"{indexed:,}", *hybrid, *dense, added, f"{indexing:.0f}"])
    return rows


async def _add(service: DocumentServicer, chunks: int) -> int:
    # Each is over half a chunk, so no two share one.
    paragraphs = [_text(words) for words in _random.integers(_CHUNK_WORDS // 2, _CHUNK_WORDS, chunks) + 1]
    documents = [
        pb.DocumentInput(id=next(_ids), text="\n\n".join(paragraphs[at : at + _DOCUMENT_CHUNKS]))
        for at in range(0, chunks, _DOCUMENT_CHUNKS)
    ]
    done = await service.UpsertDocuments(pb.UpsertDocumentsRequest(scope=_SCOPE, documents=documents), None)
    if errors := [change.error for change in done.changes if change.error]:
        raise SystemExit(errors[0])
    return sum(change.chunks for change in done.changes)


async def _search(service: DocumentServicer, mode: int, queries: int) -> list[str]:
    """Return the median and 95th percentile of wall time, and the mean CPU time, in milliseconds."""
    seconds, used = [], time.process_time()
    for _ in range(queries):
        request = pb.SearchRequest(scope=_SCOPE, queries=[_text(_QUERY_WORDS)], limit=10, mode=mode)
        started = time.perf_counter()
        [result] = (await service.Search(request, None)).results
        seconds.append(time.perf_counter() - started)
        assert result.passages
    cpu = (time.process_time() - used) / queries
    return [f"{1000 * value:.1f}" for value in (median(seconds), percentile(seconds, 0.95), cpu)]


def _text(words: int) -> str:
    return " ".join(_WORDS[np.searchsorted(_CUMULATIVE, _random.random(words) * _CUMULATIVE[-1])].tolist())
