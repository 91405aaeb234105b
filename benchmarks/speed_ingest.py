"""Chunks a second: ingesting into a warm server, beside sentence-transformers encoding the same chunks.

selfrag's side also parses, chunks, computes BM25 terms, and writes SQL, the index and the audit log.
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import cpu_seconds, print_table, read_rows, selfrag, serve, write_rows
from speed_shared import EMBEDDER, chunks_of


def main(corpus: Path, documents: int) -> None:
    rows = read_rows(corpus)[:documents]
    texts = chunks_of(rows)
    plain, ours = _encode(texts), _ingest(rows)
    print(f"{len(rows):,} documents of {corpus.parent.name} in {len(texts):,} chunks, with {EMBEDDER}.\n")
    print_table(
        ["Work", "Chunks a second", "Times sentence-transformers", "CPU ms a chunk"],
        [
            [name, f"{len(texts) / wall:.0f}", f"{plain[0] / wall:.2f}", f"{1000 * cpu / len(texts):.1f}"]
            for name, (wall, cpu) in [("`selfrag ingest`", ours), ("sentence-transformers `encode`", plain)]
        ],
    )


def _encode(texts: list[str]) -> tuple[float, float]:
    os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(EMBEDDER, device="cpu")
    model.encode(texts[:8])
    return _cost(lambda: model.encode(texts), time.process_time)


def _ingest(rows: list[dict]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as work, serve(SELFRAG_DATA_DIR=f"{work}/data") as server:
        path = write_rows(Path(work, "corpus.jsonl"), rows)

        def cpu() -> float:
            """Return the CPU time of the server and of the commands that have ended."""
            return cpu_seconds(server.pid) + sum(os.times()[2:4])

        return _cost(lambda: selfrag("ingest", path, "--server", server.address), cpu)


def _cost(work: Callable[[], object], cpu: Callable[[], float]) -> tuple[float, float]:
    """Return the wall time and the CPU time, in seconds."""
    started, used = time.perf_counter(), cpu()
    work()
    return time.perf_counter() - started, cpu() - used
