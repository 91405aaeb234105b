"""Builds one part from others: `python -m` this module with a work folder and the sources' folders.

It runs as a process of its own, because Edge holds the interpreter's lock while it builds a graph.
"""

import ctypes
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import qdrant_edge as edge

from selfrag.retrieval.index import DENSE, HNSW_BUILD_CANDIDATES, HNSW_LINKS, TAGS
from selfrag.retrieval.index.edge.part import POSTINGS, Part, sync, vector_of
from selfrag.retrieval.index.edge.parts import SHARD_FILES
from selfrag.retrieval.index.edge.postings import Postings

_NICENESS = 10
_PR_SET_PDEATHSIG = 1
_POINTS_PER_COPY = 1_000
# A filter that leaves less of a part than this is answered by a scan of the int8 vectors. Walking the
# graph under a narrow filter misses near points, and with ACORN it is slower than the scan as well.
_SCANNED_SHARE = 0.75
# Cold files are mapped without being read, which keeps short the load that the service must do.
_COLD = edge.Memory.Cold


def build(work: Path, sources: Sequence[Path]) -> None:
    """Leave the part in `work / "part"`, unless the sources hold no points.

    The service has the sources open, so they are read from copies. It may remove points meanwhile,
    and therefore repeats those removals on the result and checks its count.
    """
    parts = [_copy(source, work / str(number)) for number, source in enumerate(sources)]
    if not any(part.count() for part in parts):
        return
    folder = work / "part"
    folder.mkdir()
    shard = edge.EdgeShard.create(
        str(folder), _config(max(parts, key=Part.count).width(), sum(map(len, parts)))
    )
    shard.update(edge.UpdateOperation.create_field_index(TAGS, edge.KeywordIndexParams(memory=_COLD)))
    Postings.merged([part.postings for part in parts]).save(folder / POSTINGS)
    first_row = 0
    for part in parts:
        _move_vectors(part, shard, first_row)
        first_row += len(part)
    shard.optimize()
    shard.close()
    for path in (*folder.rglob("*"), folder):
        sync(path)


def _copy(source: Path, folder: Path) -> Part:
    folder.mkdir()
    for path in (source / name for name in (*SHARD_FILES, POSTINGS)):
        if path.exists():
            (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name)
    return Part(folder)


def _move_vectors(part: Part, shard: edge.EdgeShard, first_row: int) -> None:
    ids = part.shard_ids(part.postings.live)
    rows = {shard_id: row for row, shard_id in enumerate(ids, first_row)}
    for start in range(0, len(ids), _POINTS_PER_COPY):
        records = part.shard.retrieve(ids[start : start + _POINTS_PER_COPY], [TAGS], [DENSE])
        points = [
            edge.Point(rows[record.id], {DENSE: vector_of(record, DENSE)}, record.payload)
            for record in records
        ]
        shard.update(edge.UpdateOperation.upsert_points(points))
    part.shard.close()
    shutil.rmtree(part.folder)


def _config(width: int, points: int) -> edge.EdgeConfig:
    scanned_kb = int(_SCANNED_SHARE * points * width * 4 / 1024)
    return edge.EdgeConfig(
        vectors={DENSE: edge.EdgeVectorParams(width, edge.Distance.Cosine, memory=_COLD)},
        hnsw_config=edge.HnswIndexConfig(
            HNSW_LINKS, HNSW_BUILD_CANDIDATES, scanned_kb, max_indexing_threads=1, payload_m=0, memory=_COLD
        ),
        quantization_config=edge.ScalarQuantizationConfig(edge.ScalarType.Int8, memory=_COLD),
        # One graph holds all the points, however few or many.
        optimizers=edge.EdgeOptimizersConfig(
            default_segment_number=1, max_segment_size=2**31, indexing_threshold=1
        ),
        id_tracker_memory=_COLD,
        max_search_threads=1,
        wal_enabled=False,
    )


if __name__ == "__main__":
    if sys.platform == "linux":
        # A service that is killed must not leave a build running.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if sys.platform != "win32":
        os.nice(_NICENESS)
    build(Path(sys.argv[1]), [Path(source) for source in sys.argv[2:]])
