"""An inverted index in NumPy arrays, and BM25 over several of them.

Edge can score BM25, but to count a word's rarity among the readable points it visits every one of
them on every query. It also cannot share those counts between shards.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from selfrag.retrieval.index import Point, Selector, Sparse

Mask = NDArray[np.bool_]

_CACHED_MASKS = 32


@dataclass(frozen=True)
class Lists:
    """Which rows hold each value. The arrays run in parallel, sorted by value."""

    values: NDArray[Any]
    rows: NDArray[np.uint32]
    weights: NDArray[np.float32]

    @classmethod
    def of(cls, values: Sequence[Sequence[Any]], kind: type, weights: Sequence[float] | None = None) -> Self:
        """Invert the values of each row. The weights follow the values, row after row."""
        flat: NDArray[Any] = np.array([value for row in values for value in row], kind)
        rows = np.repeat(np.arange(len(values), dtype=np.uint32), [len(row) for row in values])
        return cls.sorted(flat, rows, np.array(weights or np.ones(len(flat)), np.float32))

    @classmethod
    def sorted(cls, values: NDArray[Any], rows: NDArray[np.uint32], weights: NDArray[np.float32]) -> Self:
        order = np.argsort(values, kind="stable")
        return cls(values[order], rows[order], weights[order])

    @classmethod
    def merged(cls, sources: Sequence[tuple[Self, Mask]]) -> Self:
        """Keep the marked rows of each source, and number them anew in that order."""
        pieces, start = [], 0
        for lists, live in sources:
            kept, numbers = live[lists.rows], (start + np.cumsum(live) - 1).astype(np.uint32)
            pieces.append((lists.values[kept], numbers[lists.rows[kept]], lists.weights[kept]))
            start += int(live.sum())
        return cls.sorted(*map(np.concatenate, zip(*pieces, strict=True)))

    def spans(self, wanted: NDArray[Any]) -> dict[int, slice]:
        """Where the entries are of each value that occurs, by its position in `wanted`."""
        # NumPy would convert the whole of `values` to match a wider type.
        narrowed = wanted.astype(self.values.dtype)
        starts, ends = self.values.searchsorted(narrowed), self.values.searchsorted(narrowed, "right")
        found = np.flatnonzero((narrowed == wanted) & (starts < ends)).tolist()
        return {position: slice(starts[position], ends[position]) for position in found}


@dataclass(eq=False)
class Postings:
    """The terms, tags and keys of some points. A point is a row, and only `live` ever changes."""

    ids: NDArray[np.bytes_]
    terms: Lists
    tags: Lists
    keys: Lists
    live: Mask
    _tagged: LRUCache[tuple[str, ...], Mask] = field(default_factory=lambda: LRUCache(_CACHED_MASKS))

    @classmethod
    def of(cls, points: Sequence[Point]) -> Self:
        weights = [weight for point in points for weight in point.sparse.values]
        return cls(
            np.array([point.id for point in points], np.bytes_),
            Lists.of([point.sparse.indices for point in points], np.uint32, weights),
            Lists.of([point.tags for point in points], np.bytes_),
            Lists.of([[point.key] for point in points], np.bytes_),
            np.ones(len(points), bool),
        )

    @classmethod
    def merged(cls, sources: Sequence[Self]) -> Self:
        ids = np.concatenate([source.ids[source.live] for source in sources])
        terms, tags, keys = (
            Lists.merged([(getattr(source, name), source.live) for source in sources])
            for name in ("terms", "tags", "keys")
        )
        return cls(ids, terms, tags, keys, np.ones(len(ids), bool))

    @classmethod
    def load(cls, folder: Path) -> Self:
        def mapped(name: str) -> NDArray[Any]:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

        terms, tags, keys = (
            Lists(*(mapped(f"{name}.{column}") for column in ("values", "rows", "weights")))
            for name in ("terms", "tags", "keys")
        )
        return cls(mapped("ids"), terms, tags, keys, np.load(folder / "live.npy"))

    def save(self, folder: Path) -> None:
        folder.mkdir()
        np.save(folder / "ids.npy", self.ids)
        np.save(folder / "live.npy", self.live)
        for name in ("terms", "tags", "keys"):
            for column, array in vars(getattr(self, name)).items():
                np.save(folder / f"{name}.{column}.npy", array)

    def with_ids(self, ids: Sequence[str]) -> Mask:
        if not ids:
            return np.zeros_like(self.live)
        wanted = np.sort(np.array(ids, np.bytes_))
        return self.live & np.equal(wanted.take(wanted.searchsorted(self.ids), mode="clip"), self.ids)

    def with_keys(self, keys: Sequence[str]) -> Mask:
        return self.live & self._holding(self.keys, keys)

    def with_tags(self, *choices: tuple[str, ...]) -> Mask:
        """Mark the live rows that have one tag of each choice."""
        mask = self.live
        for tags in choices:
            if tags not in self._tagged:
                self._tagged[tags] = self._holding(self.tags, tags)
            mask = mask & self._tagged[tags]
        return mask

    def _holding(self, lists: Lists, values: Sequence[str]) -> Mask:
        mask = np.zeros(len(self.ids), bool)
        for span in lists.spans(np.array(values, np.bytes_)).values():
            mask[lists.rows[span]] = True
        return mask


def bm25(parts: Sequence[Postings], query: Sparse, selector: Selector, limit: int) -> list[tuple[str, float]]:
    """Return each part's best hits, in no order, with the scores that Qdrant would give them."""
    terms = np.array(query.indices, np.uint32)
    spans = [part.terms.spans(terms) for part in parts]
    points, holders = 0, [0] * len(terms)
    for part, found in zip(parts, spans, strict=True):
        readable = part.with_tags(selector.readers)
        points += int(np.count_nonzero(readable))
        for term, span in found.items():
            holders[term] += int(np.count_nonzero(readable.take(part.terms.rows[span])))
    weights = [
        weight * math.log((points - count + 0.5) / (count + 0.5) + 1)
        for weight, count in zip(query.values, holders, strict=True)
    ]
    hits: list[tuple[str, float]] = []
    for part, found in zip(parts, spans, strict=True):
        scores = np.zeros(len(part.ids), np.float32)
        for term, span in found.items():
            np.add.at(scores, part.terms.rows[span], weights[term] * part.terms.weights[span])
        scores *= part.with_tags(selector.readers, *selector.conditions)
        rows = _best(scores, limit)
        hits += zip(map(bytes.decode, part.ids[rows].tolist()), scores[rows].tolist(), strict=True)
    return hits


def _best(scores: NDArray[np.float32], limit: int) -> NDArray[np.intp]:
    """The rows of the highest scores above zero."""
    # Each of `limit` groups has a score that reaches the lowest of their maxima, so no lower score counts.
    groups = scores[: len(scores) // limit * limit].reshape(limit, -1)
    floor = groups.max(axis=1, initial=0).min()
    rows = np.flatnonzero(scores >= floor if floor else scores > 0)
    return rows[np.argpartition(scores[rows], -limit)[-limit:]] if len(rows) > limit else rows
