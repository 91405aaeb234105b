"""The vector index: a copy of what SQL holds, which a re-index can always rebuild.

Each collection has an index of its own, so no tenant's words weigh on another's BM25 scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from qdrant_edge import SparseVector

# Raise it when points, tags or BM25 terms change. Older indexes are then refused until re-indexed.
FORMAT_VERSION = 1

DENSE, SPARSE = "dense", "bm25"
KEY, TAGS = "key", "tags"

# Both stores search an HNSW graph over int8 vectors, and score what it finds with the original vectors.
HNSW_LINKS, HNSW_BUILD_CANDIDATES = 16, 100
MIN_RESCORED = 128

Sparse = SparseVector  # Edge computes the BM25 terms for either store.


class MissingIndexError(Exception):
    """The store has no readable index of that name."""


@dataclass(frozen=True)
class Point:
    id: str  # A UUID's 32 hexadecimal digits.
    key: str  # Shared by the points of one version, which are removed together.
    tags: list[str]
    dense: list[float]
    sparse: Sparse


@dataclass(frozen=True)
class Selector:
    """Selects the points that have one of the `readers` tags, and one tag of each condition.

    BM25 counts a word's rarity among the readable points alone.
    """

    readers: tuple[str, ...]
    conditions: tuple[tuple[str, ...], ...] = ()


class IndexStore(Protocol):
    """Named indexes. Every method blocks, is safe on any thread, and is durable once it returns.

    A method raises MissingIndexError where it needs an index that is not there, and
    UnavailableError when the store cannot be used.
    """

    def create(self, name: str, width: int) -> None: ...

    def drop(self, name: str) -> None:
        """Does nothing if there is no such index."""

    def add(self, name: str, points: Sequence[Point]) -> None: ...

    def remove(self, name: str, keys: Sequence[str]) -> None: ...

    def names(self) -> list[str]: ...

    def vectors(self, name: str, ids: Sequence[str]) -> list[list[float]]:
        """The dense vectors of those points that exist, in any order."""

    def count(self, name: str) -> int: ...

    def nearest(
        self, name: str, vector: list[float] | Sparse, selector: Selector, limit: int
    ) -> list[tuple[str, float]]:
        """Ids and scores, best first: cosine for a dense vector, BM25 for a sparse one.

        In a large index, a dense search may miss a few of the nearest points.
        """

    def close(self) -> None: ...
