"""Remembers recent rankings."""

import unicodedata
from collections import OrderedDict
from dataclasses import dataclass

from selfrag.retrieval.index import Selector

Ranking = list[tuple[str, float]]  # Passage ids and scores, best first.
Found = tuple[Ranking, dict[str, float]]  # With each passage's cosine to the query.


def normalise(query: str) -> str:
    """Case is kept, because an embedder may tell "US" from "us"."""
    return " ".join(unicodedata.normalize("NFC", query).split())


@dataclass(frozen=True)
class Lookup:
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
    """Least recently used out first. It holds no passages: SQL supplies and checks them each time."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: OrderedDict[Lookup, Found] = OrderedDict()

    def get(self, lookup: Lookup) -> Found | None:
        if lookup in self._entries:
            self._entries.move_to_end(lookup)
        return self._entries.get(lookup)

    def put(self, lookup: Lookup, ranking: Found) -> None:
        self._entries[lookup] = ranking
        if len(self._entries) > self._size:
            self._entries.popitem(last=False)
