"""Links a turn to the versions that it cited, and checks them against the documents at every read."""

from collections.abc import Collection as Many
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from selfrag.retrieval.editions import Period
from selfrag.retrieval.entities import Namespace
from selfrag.retrieval.memory.turns import withhold
from selfrag.retrieval.store import collections, reads
from selfrag.retrieval.store.tables import chunks, versions, within
from selfrag.v1.memory_pb2 import Memory
from selfrag.v1.passage_pb2 import Citation, Condition, Filter, Passage
from selfrag.v1.recall_pb2 import StoredMemory, StoredSource, StoredTurn
from selfrag.v1.scope_pb2 import Scope


def link(
    connection: sa.Connection, namespace: Namespace, stored: StoredTurn, citations: Sequence[Citation]
) -> None:
    """Note each source's version by its random key, since erasure lets a version number be used again.

    The lock ensures that a document's erasure either finishes first or sees this turn.
    """
    query = (
        sa.select(chunks.c.id, versions.c.key)
        .join_from(chunks, versions, versions.c.key == chunks.c.key)
        .where(within(chunks, namespace), chunks.c.id.in_({citation.passage_id for citation in citations}))
        .with_for_update(read=True, key_share=True, of=versions)
    )
    keys = dict(connection.execute(query).all())
    if any(citation.passage_id not in keys for citation in citations):
        withhold(stored)
        return
    for citation in citations:
        source = stored.sources[citation.passage_id]
        source.version_key, source.start = keys[citation.passage_id], citation.start
    if collection := collections.find(connection, namespace):
        stored.revision = collection.revision


class Sources:
    """The documents as one caller sees them in one transaction."""

    def __init__(self, connection: sa.Connection, scope: Scope) -> None:
        self._connection = connection
        self._groups = list(scope.groups)
        self._namespace = Namespace.of(scope)
        self._collection = collections.find(connection, self._namespace)
        self._sources: dict[str, StoredSource] = {}

    def check(self, turns: Sequence[StoredTurn], wanted: Filter | None = None) -> None:
        """Withhold each answer that has a source which is outdated, unreadable or not `wanted`.

        The other methods take only turns that have been checked.
        """
        self._sources |= {name: source for stored in turns for name, source in stored.sources.items()}
        keys = {source.version_key for source in self._sources.values()}
        period, conditions = (Period.of(wanted), wanted.conditions) if wanted else (Period(), ())
        readable = reads.current_metadata(self._connection, self._namespace, self._groups, keys, period)
        usable = {key for key, metadata in readable.items() if _meets(metadata, conditions)}
        for stored in turns:
            if any(source.version_key not in usable for source in stored.sources.values()):
                withhold(stored)

    def attach(self, stored: StoredMemory) -> Memory:
        memory = Memory(sources=self._passages(stored.passage_ids))
        memory.MergeFrom(stored.memory)
        return memory

    def reusable_passages(self, stored: StoredTurn) -> list[Passage]:
        """Return the passages that a turn cited, unless the collection has changed since.

        After a change, only a new search can find a document that contradicts them.
        """
        if not self._collection or self._collection.revision != stored.revision:
            return []
        return self._passages(dict.fromkeys(citation.passage_id for citation in stored.turn.citations))

    def _passages(self, ids: Many[str]) -> list[Passage]:
        if not ids or not self._collection:
            return []
        ranking = dict.fromkeys((self._passage_id(cited, self._collection.index_name) for cited in ids), 0.0)
        return reads.passages(self._connection, self._collection, self._groups, list(ranking.items()))

    def _passage_id(self, cited: str, index_name: str) -> str:
        """The passage that was cited or, after a re-index, the one that now holds the quote."""
        source = self._sources[cited]
        query = (
            sa.select(chunks.c.id)
            .where(chunks.c.key == source.version_key, chunks.c.index_name == index_name)
            .where(chunks.c.start <= source.start, chunks.c.end > source.start)
            .order_by((chunks.c.id == cited).desc(), chunks.c.end.desc())
        )
        return self._connection.scalar(query.limit(1)) or cited


def _meets(metadata: Mapping[str, str], wanted: Sequence[Condition]) -> bool:
    return all(
        condition.key in metadata and metadata[condition.key] in condition.values for condition in wanted
    )
