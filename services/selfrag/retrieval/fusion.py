"""Merges the dense and the BM25 ranking."""

from collections import defaultdict
from collections.abc import Sequence


def fuse(rankings: Sequence[Sequence[tuple[str, float]]], depth: int) -> dict[str, float]:
    """Average the rankings' scores, each scaled to [0, 1]. A ranking was cut at `depth` hits.

    Unlike reciprocal rank fusion this keeps the size of a lead, so that one passage with the
    question's rare word beats those that are middling on both lists.
    """
    scores: defaultdict[str, float] = defaultdict(float)
    for ranking in filter(None, rankings):
        best, last = ranking[0][1], ranking[-1][1]
        # This is the highest score that a passage missing from the ranking can have.
        floor = last if len(ranking) == depth else min(0.0, last)
        for passage_id, score in ranking:
            scaled = (score - floor) / (best - floor) if best > floor else 1.0
            scores[passage_id] += scaled / len(rankings)
    return scores
