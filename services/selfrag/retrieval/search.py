"""Searches the index, and checks in SQL which of its hits are current and visible."""

import asyncio
import unicodedata
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from cachetools import LRUCache

from selfrag.errors import ConflictError
from selfrag.inference.worker import infer
from selfrag.retrieval.catalog import Catalog, lost_index
from selfrag.retrieval.editions import Period
from selfrag.retrieval.embedder import Embedder, query_terms
from selfrag.retrieval.entities import Collection, Namespace
from selfrag.retrieval.fusion import fuse
from selfrag.retrieval.index import MissingIndexError, Selector, Sparse
from selfrag.retrieval.index.tags import selector_for
from selfrag.retrieval.store import reads
from selfrag.runtime.telemetry import count_lookup
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.passage_pb2 import Passage

_DEFAULT_LIMIT = 10
# How far down each ranking fusion looks.
_FUSED_DEPTH = 100
# Extra hits are fetched so that stale points, or ties (common with BM25), rarely need a second request.
# Each dense hit widens the search of a graph, so those are fewer.
_SPARE_SPARSE_HITS, _SPARE_DENSE_HITS = 200, 10
# Both databases take this many ids in one statement.
_MAX_HITS = 30_000
_ATTEMPTS = 5
# How many hits a search reads, at most, to get past copies of its best passages.
_MAX_COPIES = 2_000
# Scores are rounded, because equal vectors can differ in the last bit and must still tie.
_SCORE_PLACES = 5

Ranking = list[tuple[str, float]]  # Passage ids and scores, best first.
CachedRanking = tuple[Ranking, dict[str, float]]  # The dict holds each passage's cosine to the query.


@dataclass(frozen=True)
class RankingKey:
    """Everything that a ranking depends on.

    Every search reads the revision from SQL, so a write on any replica outdates all older entries.
    """

    index_name: str
    revision: int
    selector: Selector
    period: Period
    query: str
    hybrid: bool
    limit: int


@dataclass
class _Attempt:
    """One query against one revision of a collection."""

    collection: Collection
    embedder: Embedder
    groups: list[str]
    lookup: RankingKey
    # The document id and start of each live hit, which order equal scores the same way every time.
    positions: dict[str, tuple[str, int]] = field(default_factory=dict)
    stale: set[str] = field(default_factory=set)

    def best(self, scores: Mapping[str, float], limit: int) -> Ranking:
        live = (hit for hit in scores.items() if hit[0] in self.positions)
        return sorted(live, key=lambda hit: (-hit[1], self.positions[hit[0]]))[:limit]


class Search:
    def __init__(self, catalog: Catalog, cache_size: int) -> None:
        self._catalog = catalog
        # Only ids and scores are cached. The passages are read from SQL, and checked, on every search.
        self._cache: LRUCache[RankingKey, CachedRanking] = LRUCache(cache_size)

    async def run(self, namespace: Namespace, query: str, request: pb.SearchRequest) -> list[Passage]:
        """Copies of a passage in several documents take one place: that of the best readable copy."""
        limit = depth = request.limit or _DEFAULT_LIMIT
        while True:
            found = await self._ranked(namespace, query, request, depth)
            holders: dict[Hashable, str] = {}
            distinct = [p for p in found if holders.setdefault(_wording(p), p.document_id) == p.document_id]
            if len(distinct) >= limit or len(found) < depth or depth == _MAX_COPIES:
                return distinct[:limit]
            depth = min(4 * depth, _MAX_COPIES)

    async def _ranked(
        self, namespace: Namespace, query: str, request: pb.SearchRequest, limit: int
    ) -> list[Passage]:
        groups = list(request.scope.groups)
        passages: list[Passage] | None = None
        for _ in range(_ATTEMPTS):
            if (collection := await self._catalog.require(namespace)) is None:
                return []
            embedder = await self._catalog.check(collection)
            attempt = _Attempt(collection, embedder, groups, _lookup(collection, query, request, limit))
            try:
                ranking, similarities = await self._ranking(attempt)
            except MissingIndexError:
                if await self._catalog.find(namespace) == collection:
                    raise lost_index(collection) from None
                continue
            passages = await self._catalog.database.read(reads.passages, collection, groups, ranking)
            for passage in passages:
                passage.similarity = similarities[passage.id]
            # If a hit was replaced during the search, its new version may have been missed, so retry.
            complete = not attempt.stale and len(passages) == len(ranking)
            if complete or await self._catalog.find(namespace) == collection:
                break
        if passages is None:
            raise ConflictError("the collection kept being re-indexed during the search; try again")
        return passages

    async def containing(
        self, collection: Collection, words: str, request: pb.SearchRequest
    ) -> list[Passage]:
        """Search by BM25 alone, so that every passage found holds one of the words."""
        groups, terms = list(request.scope.groups), query_terms(words)
        attempt = _Attempt(
            collection,
            await self._catalog.check(collection),
            groups,
            _lookup(collection, "", request, request.limit),
        )
        try:
            ranking = await self._nearest(attempt, terms, request.limit) if terms.indices else []
        except MissingIndexError:
            return []  # The search that follows retries, or says what is wrong.
        return (
            await self._catalog.database.read(reads.passages, collection, groups, ranking) if ranking else []
        )

    async def _ranking(self, attempt: _Attempt) -> CachedRanking:
        lookup = attempt.lookup
        found = self._cache.get(lookup)
        count_lookup("ranking", hit=found is not None)
        if found is not None:
            return found
        vector = await infer(attempt.embedder.embed_query, lookup.query)
        depth = max(_FUSED_DEPTH, lookup.limit) if lookup.hybrid else lookup.limit
        ranking = dense = await self._nearest(attempt, vector, depth)
        if lookup.hybrid:
            terms = query_terms(lookup.query)
            sparse = [await self._nearest(attempt, terms, depth)] if terms.indices else []
            ranking = attempt.best(fuse([dense, *sparse], depth), lookup.limit)
        # A passage that only BM25 found is no nearer than the last that the embedder found.
        cosines = dict(dense)
        least = min(cosines.values(), default=0.0)
        found = ranking, {passage_id: cosines.get(passage_id, least) for passage_id, _ in ranking}
        if self._cache.maxsize:
            self._cache[lookup] = found
        return found

    async def _nearest(self, attempt: _Attempt, vector: list[float] | Sparse, depth: int) -> Ranking:
        """Ask for more until neither stale points nor a tie at the cut could change the result."""
        name, selector = attempt.lookup.index_name, attempt.lookup.selector
        wanted = depth + (_SPARE_SPARSE_HITS if isinstance(vector, Sparse) else _SPARE_DENSE_HITS)
        while True:
            found = await asyncio.to_thread(self._catalog.indexes.nearest, name, vector, selector, wanted)
            hits = [(passage_id, round(score, _SCORE_PLACES)) for passage_id, score in found]
            # A hit below the cut matters only once one above it proves stale.
            await self._locate(attempt, [hit for hit in hits if hit[1] >= hits[min(depth, len(hits)) - 1][1]])
            if attempt.stale:
                await self._locate(attempt, hits)
            ranking = attempt.best(dict(hits), depth)
            settled = len(ranking) == depth and ranking[-1][1] > hits[-1][1]
            if settled or len(hits) < wanted or wanted == _MAX_HITS:
                return ranking
            wanted = min(4 * wanted, _MAX_HITS)

    async def _locate(self, attempt: _Attempt, hits: Ranking) -> None:
        if unknown := {passage_id for passage_id, _ in hits} - attempt.positions.keys() - attempt.stale:
            live = await self._catalog.database.read(
                reads.locate, attempt.collection, attempt.groups, unknown, attempt.lookup.period
            )
            attempt.positions |= live
            attempt.stale |= unknown - live.keys()


def _wording(passage: Passage) -> Hashable:
    """What two copies share. A title that is only the file's name does not tell them apart."""
    title = "" if passage.title == PurePosixPath(passage.document_id).stem else passage.title
    lead_ins = (lead_in.text for lead_in in passage.lead_ins)
    return title, *passage.section, *lead_ins, " ".join(passage.text.split())


def _lookup(collection: Collection, query: str, request: pb.SearchRequest, limit: int) -> RankingKey:
    return RankingKey(
        collection.index_name,
        collection.revision,
        selector_for(collection.index_name, request.scope.groups, request.filter),
        Period.of(request.filter),
        # Case is kept, because an embedder may tell "US" from "us".
        " ".join(unicodedata.normalize("NFC", query).split()),
        hybrid=request.mode != pb.SEARCH_MODE_DENSE,
        limit=limit,
    )
