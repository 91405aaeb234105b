"""Caches recent rankings."""

import unicodedata
from collections import OrderedDict
from dataclasses import dataclass

from selfrag.retrieval.index import Selector

Ranking = list[tuple[str, float]]  # Passage ids and scores, best first.
CachedRanking = tuple[Ranking, dict[str, float]]  # The dict holds each passage's cosine to the query.


def normalise(query: str) -> str:
    """Case is kept, because an embedder may tell "US" from "us"."""
    return " ".join(unicodedata.normalize("NFC", query).split())


@dataclass(frozen=True)
class RankingKey:
    """Everything that a ranking depends on.

    Every search reads the revision from SQL, so a write on any replica outdates all older entries.
    """

    index_name: str
    revision: int
    selector: Selector
    query: str
    hybrid: bool
    limit: int


class RankingCache:
    """An LRU cache of ids and scores. The passages are read from SQL, and checked, on every search."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: OrderedDict[RankingKey, CachedRanking] = OrderedDict()

    def get(self, lookup: RankingKey) -> CachedRanking | None:
        if lookup in self._entries:
            self._entries.move_to_end(lookup)
        return self._entries.get(lookup)

    def put(self, lookup: RankingKey, ranking: CachedRanking) -> None:
        self._entries[lookup] = ranking
        if len(self._entries) > self._size:
            self._entries.popitem(last=False)
