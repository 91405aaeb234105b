"""Indexes as Qdrant Edge shards, one folder each, for a single process."""

import logging
import shutil
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import qdrant_edge as edge

from selfrag.errors import PreconditionError, SelfRagError, UnavailableError
from selfrag.retrieval.index import DENSE, KEY, SPARSE, TAGS, MissingIndexError, Point, Selector, Sparse

# Up to about this many, Edge matches values one by one faster than as a list.
_FEW_VALUES = 100

logger = logging.getLogger(__name__)


class EdgeStore:
    """Searches exactly. Building HNSW would hold the interpreter's lock for seconds on end."""

    def __init__(self, folder: Path, max_open_shards: int = 16) -> None:
        self._folder = folder
        self._max_open_shards = max_open_shards
        self._shards: dict[str, edge.EdgeShard] = {}  # Least recently used first.
        self._lock = threading.Lock()
        self._closed = False

    def create(self, name: str, width: int) -> None:
        config = edge.EdgeConfig(
            vectors={DENSE: edge.EdgeVectorParams(width, edge.Distance.Cosine)},
            sparse_vectors={SPARSE: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf)},
            max_search_threads=1,
        )
        with self._locked():
            (self._folder / name).mkdir(parents=True)
            shard = edge.EdgeShard.create(str(self._folder / name), config)
            self._keep(name, shard)
            for field in (KEY, TAGS):
                shard.update(edge.UpdateOperation.create_field_index(field, edge.PayloadSchemaType.Keyword))
            shard.flush()

    def drop(self, name: str) -> None:
        with self._locked(), suppress(FileNotFoundError):
            self._release(name)
            shutil.rmtree(self._folder / name)

    def add(self, name: str, points: Sequence[Point]) -> None:
        converted = [
            edge.Point(
                uuid.UUID(point.id),
                {DENSE: point.dense, SPARSE: point.sparse},
                {KEY: point.key, TAGS: point.tags},
            )
            for point in points
        ]
        self._update(name, edge.UpdateOperation.upsert_points(converted))

    def remove(self, name: str, keys: Sequence[str]) -> None:
        self._update(name, edge.UpdateOperation.delete_points_by_filter(_all_of(KEY, keys)))

    def names(self) -> list[str]:
        return [path.parent.name for path in self._folder.glob("*/edge_config.json")]

    def vectors(self, name: str, ids: Sequence[str]) -> list[list[float]]:
        with self._locked():
            points: list[Any] = self._shard(name).retrieve(list(map(uuid.UUID, ids)), False, [DENSE])
        return [point.vector[DENSE] for point in points if DENSE in (point.vector or {})]

    def count(self, name: str) -> int:
        with self._locked():
            return self._shard(name).count(edge.CountRequest(exact=True))

    def nearest(
        self, name: str, vector: list[float] | Sparse, selector: Selector, limit: int
    ) -> list[tuple[str, float]]:
        if isinstance(vector, Sparse):
            query = edge.Query.Nearest(vector, using=SPARSE)
            params = edge.SearchParams(idf=edge.IdfParams(_all_of(TAGS, selector.readers)))
        else:
            query, params = edge.Query.Nearest(vector, using=DENSE), None
        wanted = _all_of(TAGS, selector.readers, *selector.conditions)
        with self._locked():
            hits = self._shard(name).query(
                edge.QueryRequest(limit, query=query, filter=wanted, params=params)
            )
        return [(str(hit.id).replace("-", ""), hit.score) for hit in hits]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for name in list(self._shards):
                self._release(name)

    def _update(self, name: str, operation: edge.UpdateOperation) -> None:
        with self._locked():
            shard = self._shard(name)
            shard.update(operation)
            shard.flush()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise UnavailableError("the retrieval service is shutting down")
            try:
                yield
            except (SelfRagError, MissingIndexError):
                raise
            except Exception as error:  # Edge has no error types of its own.
                raise UnavailableError(f"the index in {self._folder} failed: {error}") from error

    def _shard(self, name: str) -> edge.EdgeShard:
        if not (self._folder / name).is_dir():
            # An open shard would go on taking writes into files that no longer exist.
            self._release(name)
            raise MissingIndexError(name)
        shard = self._shards.pop(name, None) or self._load(name)
        self._keep(name, shard)
        return shard

    def _load(self, name: str) -> edge.EdgeShard:
        try:
            return edge.EdgeShard.load(str(self._folder / name))
        except Exception as error:
            if "WouldBlock" in str(error):
                raise PreconditionError(f"another process has the index in {self._folder} open") from error
            logger.warning("The index in %s cannot be loaded: %s", self._folder / name, str(error))
            raise MissingIndexError(name) from error

    def _keep(self, name: str, shard: edge.EdgeShard) -> None:
        self._shards[name] = shard
        if len(self._shards) > self._max_open_shards:
            self._release(next(iter(self._shards)))

    def _release(self, name: str) -> None:
        if shard := self._shards.pop(name, None):
            shard.close()


def _all_of(field: str, *choices: Sequence[str]) -> edge.Filter:
    return edge.Filter(must=[_any_of(field, values) for values in choices])


def _any_of(field: str, values: Sequence[str]) -> edge.FieldCondition | edge.Filter:
    # With no values, `should` would match every point.
    if not 0 < len(values) <= _FEW_VALUES:
        return edge.FieldCondition(field, match=edge.MatchAny(list(values)))
    conditions = [edge.FieldCondition(field, match=edge.MatchValue(value)) for value in values]
    return conditions[0] if len(conditions) == 1 else edge.Filter(should=list(conditions))
