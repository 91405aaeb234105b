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
    for entry in stored.memories:
        entry.vector = _packed(embedder.embed_document(entry.memory.text))


def embedded_summary(parts: Sequence[StoredMemory]) -> StoredMemory:
    """Build a summary whose vector is the mean of its parts' vectors, so that no model is called."""
    return StoredMemory(memory=summary(parts), vector=_packed(sum(map(_vector, parts))))


def nearest(
    memories: Sequence[StoredMemory], query: Sequence[float], limit: int, min_similarity: float
) -> list[StoredMemory]:
    """Choose by cosine from memories that are oldest first, and return the best first.

    One memory of every kind is chosen before a second of any kind. Otherwise unanswered questions, which
    resemble a new question more than answers do, could fill the limit. Of duplicates, the latest is kept.
    """
    distinct = {(entry.memory.kind, folded(entry.memory.text)): entry for entry in memories}
    wanted = _unit(query)
    scored = [(float(_vector(entry) @ wanted), entry) for entry in reversed(distinct.values())]
    best = [entry for score, entry in sorted(scored, key=lambda pair: -pair[0]) if score >= min_similarity]
    seen: Counter[int] = Counter()
    ranks = []
    for at, entry in enumerate(best):
        ranks.append((seen[entry.memory.kind], at))
        seen[entry.memory.kind] += 1
    return [best[at] for at in sorted(at for _, at in sorted(ranks)[:limit])]


def _vector(stored: StoredMemory) -> NDArray[np.float32]:
    return np.frombuffer(stored.vector, _STORED).astype(np.float32)


def _packed(vector: ArrayLike) -> bytes:
    return _unit(vector).astype(_STORED).tobytes()


def _unit(vector: ArrayLike) -> NDArray[np.float32]:
    values = np.asarray(vector, np.float32)
    return values / np.float32(np.linalg.norm(values) or 1)
