"""One part of an index: an Edge shard for the dense vectors, and postings for BM25."""

import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import qdrant_edge as edge

from selfrag.retrieval.index import DENSE, KEY, MIN_RESCORED, SPARSE, TAGS, Point, Selector
from selfrag.retrieval.index.edge.postings import Mask, Postings

POSTINGS = "postings"
# Edge holds the interpreter's lock during a call, so it writes only this many points in one.
_POINTS_PER_WRITE = 32
# Up to about this many, Edge matches values one by one faster than as a list.
_FEW_VALUES = 100
_POINTS_PER_READ = 256
# Where a selector leaves this share of a graph, all of it is searched and some hits are dropped.
_BROAD_SHARE = 0.5
# A search keeps one candidate for this many of a graph's points, so that recall holds as graphs grow.
_POINTS_PER_CANDIDATE = 400
_RESCORE = edge.QuantizationSearchParams(rescore=True)


class Part:
    """A plain part takes new points, and is scanned. Its shard holds everything, the terms included.

    A built part has an HNSW graph and keeps its postings in files. It can only lose points. Its
    shard knows a point by its row in the postings.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.built = (folder / POSTINGS).is_dir()
        self.shard = edge.EdgeShard.load(str(folder))
        try:
            self.postings = (
                Postings.load(folder / POSTINGS)
                if self.built
                else Postings.merged(list(self._read_postings()))
            )
        except BaseException:
            self.shard.close()
            raise

    @staticmethod
    def create(folder: Path, width: int) -> None:
        """Make an empty plain part."""
        config = edge.EdgeConfig(
            vectors={DENSE: edge.EdgeVectorParams(width, edge.Distance.Cosine)},
            sparse_vectors={SPARSE: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf)},
            max_search_threads=1,
        )
        folder.mkdir(parents=True)
        shard = edge.EdgeShard.create(str(folder), config)
        for field in (KEY, TAGS):
            shard.update(edge.UpdateOperation.create_field_index(field, edge.PayloadSchemaType.Keyword))
        shard.close()

    def __len__(self) -> int:
        return int(np.count_nonzero(self.postings.live))

    def count(self) -> int:
        """The points that both the shard and the postings hold."""
        return min(len(self), self.shard.info().points_count)

    def width(self) -> int:
        [record], _ = self.shard.scroll(edge.ScrollRequest(limit=1, with_vector=[DENSE]))
        return len(vector_of(record, DENSE))

    def add(self, points: Sequence[Point]) -> None:
        for start in range(0, len(points), _POINTS_PER_WRITE):
            converted = [
                edge.Point(
                    uuid.UUID(point.id),
                    {DENSE: point.dense, SPARSE: point.sparse},
                    {KEY: point.key, TAGS: point.tags},
                )
                for point in points[start : start + _POINTS_PER_WRITE]
            ]
            self.shard.update(edge.UpdateOperation.upsert_points(converted))
        self.shard.flush()
        # Edge has overwritten any point with the same id.
        self.postings.live &= ~self.postings.with_ids([point.id for point in points])
        self.postings = Postings.merged([self.postings, Postings.of(points)])

    def remove(self, keys: Sequence[str]) -> None:
        removed = self.postings.with_keys(keys)
        if not removed.any():
            return
        self.shard.update(edge.UpdateOperation.delete_points(self.shard_ids(removed)))
        self.shard.flush()
        # The postings change last, so that a removal that is cut short can be repeated.
        live = self.postings.live & ~removed
        if self.built:
            draft = self.folder / POSTINGS / "draft.npy"
            np.save(draft, live)
            commit(draft, draft.with_name("live.npy"))
        self.postings.live = live

    def vectors(self, ids: Sequence[str]) -> list[list[float]]:
        records: list[Any] = self.shard.retrieve(self.shard_ids(self.postings.with_ids(ids)), False, [DENSE])
        return [record.vector[DENSE] for record in records if DENSE in (record.vector or {})]

    def shard_ids(self, rows: Mask) -> list[Any]:
        if self.built:
            return list(np.flatnonzero(rows).tolist())
        return [uuid.UUID(point_id.decode()) for point_id in self.postings.ids[rows].tolist()]

    def nearest(
        self, vector: list[float], selector: Selector, limit: int, exact: bool
    ) -> list[tuple[str, float]]:
        choices = selector.readers, *selector.conditions
        selected = self.postings.with_tags(*choices)
        if not (count := int(np.count_nonzero(selected))):
            return []
        share = count / len(self)
        params = edge.SearchParams(max(len(self) // _POINTS_PER_CANDIDATE, MIN_RESCORED), exact, _RESCORE)
        # Edge scores again only as many candidates as were asked for.
        query, depth, hits = edge.Query.Nearest(vector, using=DENSE), max(limit, MIN_RESCORED), []
        if self.built and share >= _BROAD_SHARE:
            request = edge.QueryRequest(int(depth / share), query=query, params=params)
            hits = [hit for hit in self.shard.query(request) if selected[cast(int, hit.id)]]
        if len(hits) < min(limit, count):
            wanted = edge.Filter(must=list(map(_any_of, choices))) if share < 1 else None
            hits = self.shard.query(edge.QueryRequest(depth, query=query, filter=wanted, params=params))
        return [(self._point_id(hit.id), hit.score) for hit in hits[:limit]]

    def _point_id(self, shard_id: Any) -> str:
        return str(self.postings.ids[shard_id].decode() if self.built else shard_id.hex)

    def _read_postings(self) -> Iterator[Postings]:
        offset = None
        while True:
            request = edge.ScrollRequest(offset, _POINTS_PER_READ, with_payload=True, with_vector=[SPARSE])
            records, offset = self.shard.scroll(request)
            yield Postings.of(list(map(self._without_dense, records)))
            if offset is None:
                return

    def _without_dense(self, record: edge.Record) -> Point:
        payload = record.payload or {}
        return Point(self._point_id(record.id), payload[KEY], payload[TAGS], [], vector_of(record, SPARSE))


def commit(draft: Path, path: Path) -> None:
    """Rename a file so that a power cut leaves either the old one or the whole of the new one."""
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def vector_of(record: edge.Record, name: str) -> Any:
    vectors: Any = record.vector
    return vectors[name]


def _any_of(tags: Sequence[str]) -> edge.FieldCondition | edge.Filter:
    if len(tags) > _FEW_VALUES:
        return edge.FieldCondition(TAGS, match=edge.MatchAny(list(tags)))
    conditions = [edge.FieldCondition(TAGS, match=edge.MatchValue(tag)) for tag in tags]
    return conditions[0] if len(conditions) == 1 else edge.Filter(should=list(conditions))
