"""Memories as vectors, and the choice of those to recall."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from selfrag.retrieval.embedder import Embedder
from selfrag.retrieval.memory.turns import folded, summary
from selfrag.v1.recall_pb2 import StoredMemory, StoredTurn

_STORED = np.dtype("<f2")


def embed(embedder: Embedder, stored: StoredTurn) -> None:
    stored.embedder = embedder.identity()
    for each in stored.memories:
        each.vector = _packed(embedder.embed_document(each.memory.text))


def embedded_summary(parts: Sequence[StoredMemory]) -> StoredMemory:
    """Its vector is the mean of its parts', which takes no model."""
    return StoredMemory(memory=summary(parts), vector=_packed(sum(map(_vector, parts))))


def nearest(
    memories: Sequence[StoredMemory], query: Sequence[float], limit: int, least: float
) -> list[StoredMemory]:
    """Choose by cosine from memories that are oldest first, and return the best first.

    Every kind gets a place before any gets a second. Otherwise unanswered questions, which
    resemble a new one more than any answer does, could take them all. Of repeats, the latest stays.
    """
    distinct = {(each.memory.kind, folded(each.memory.text)): each for each in memories}
    wanted = _unit(query)
    scored = [(float(_vector(each) @ wanted), each) for each in reversed(distinct.values())]
    best = [each for score, each in sorted(scored, key=lambda pair: -pair[0]) if score >= least]
    seen: Counter[int] = Counter()
    places = []
    for at, each in enumerate(best):
        places.append((seen[each.memory.kind], at))
        seen[each.memory.kind] += 1
    return [best[at] for at in sorted(at for _, at in sorted(places)[:limit])]


def _vector(stored: StoredMemory) -> NDArray[np.float32]:
    return np.frombuffer(stored.vector, _STORED).astype(np.float32)


def _packed(vector: ArrayLike) -> bytes:
    return _unit(vector).astype(_STORED).tobytes()


def _unit(vector: ArrayLike) -> NDArray[np.float32]:
    values = np.asarray(vector, np.float32)
    return values / np.float32(np.linalg.norm(values) or 1)
