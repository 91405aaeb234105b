"""Merges the dense and the BM25 ranking."""

from collections import defaultdict
from collections.abc import Sequence

_RANK_OFFSET = 60


def fuse(rankings: Sequence[Sequence[tuple[str, float]]]) -> dict[str, float]:
    """Reciprocal rank fusion (Cormack et al., 2009)."""
    scores: defaultdict[str, float] = defaultdict(float)
    for ranking in rankings:
        for rank, (passage_id, _) in enumerate(ranking, start=1):
            scores[passage_id] += 1 / (_RANK_OFFSET + rank)
    return scores
