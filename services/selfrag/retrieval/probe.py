"""Checks that an index holds what SQL says that it does. Damaged files can load, and then find nothing."""

from dataclasses import dataclass

import sqlalchemy as sa

from selfrag.retrieval.embedder import query_terms
from selfrag.retrieval.entities import Collection
from selfrag.retrieval.index import IndexStore, MissingIndexError
from selfrag.retrieval.index.tags import selector_for
from selfrag.retrieval.store.tables import chunks, documents, readers, versions, within
from selfrag.v1.passage_pb2 import Filter

_VERSIONS = 16


@dataclass(frozen=True)
class Sample:
    passage_ids: list[str]
    # The text and the allowed groups of one of those passages.
    text: str
    groups: list[str]


def take_sample(connection: sa.Connection, collection: Collection) -> Sample | None:
    """Take a chunk of the newest versions, which an older index lacks, and of some by their random keys."""
    current = (
        sa.select(versions.c.key)
        .join_from(documents, versions, documents.c.current_key == versions.c.key)
        .where(within(documents, collection.namespace))
        .limit(_VERSIONS)
    )
    orders = versions.c.create_time.desc(), versions.c.key
    keys = {key for order in orders for key in connection.scalars(current.order_by(order))}
    in_index = chunks.c.key.in_(keys), chunks.c.index_name == collection.index_name
    ids = list(
        connection.scalars(sa.select(sa.func.min(chunks.c.id)).where(*in_index).group_by(chunks.c.key))
    )
    if not ids:
        return None
    key, text = connection.execute(sa.select(chunks.c.key, chunks.c.text).filter_by(id=ids[0])).one()
    return Sample(ids, text, list(connection.scalars(sa.select(readers.c.name).filter_by(key=key))))


def is_whole(indexes: IndexStore, collection: Collection, sample: Sample | None) -> bool:
    """Whether the index has enough points and, given a sample, has its vectors and can search for it."""
    name = collection.index_name
    try:
        if indexes.count(name) < collection.chunks:
            return False
        if sample is None:
            return True
        vectors = indexes.vectors(name, sample.passage_ids)
        if len(vectors) < len(sample.passage_ids) or not all(map(any, vectors)):
            return False
        selector, terms = selector_for(name, sample.groups, Filter()), query_terms(sample.text)
        if terms.indices and not indexes.nearest(name, terms, selector, 1):
            return False
        return bool(indexes.nearest(name, vectors[0], selector, 1))
    except MissingIndexError:
        return False
