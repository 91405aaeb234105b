"""Queries on documents and passages. Those that take `groups` return only what those groups may see."""

from collections import defaultdict
from collections.abc import Collection as Many
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from selfrag.retrieval.editions import Edition, Period
from selfrag.retrieval.entities import Collection, Content, CurrentVersion, Namespace
from selfrag.retrieval.formats import Parsed
from selfrag.retrieval.store.tables import (
    chunks,
    collections,
    contents,
    documents,
    readers,
    supersessions,
    versions,
    within,
)
from selfrag.runtime.database import in_batches
from selfrag.text.structure import Block, Kind
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.passage_pb2 import Passage

_CURRENT = documents.join(versions, versions.c.key == documents.c.current_key)
_LISTED_VERSIONS = 100
# Composing a search's statements takes about as long as running them, so they are kept.
_KEPT_STATEMENTS = 256


def current_versions(
    connection: sa.Connection, namespace: Namespace, ids: Many[str]
) -> tuple[dict[str, CurrentVersion], dict[str, int]]:
    """Return by document id the current version, and the last version number even if it was deleted."""
    fields = versions.c["key", "version", "digest", "source", "chunks"]
    query = (
        sa.select(documents.c.document_id, documents.c.last_version, *fields)
        .outerjoin_from(documents, versions, versions.c.key == documents.c.current_key)
        .where(within(documents, namespace), documents.c.document_id.in_(ids))
    )
    rows = connection.execute(query).all()
    return {row[0]: CurrentVersion(*row[2:]) for row in rows if row.key}, {row[0]: row[1] for row in rows}


def latest_version(connection: sa.Connection, namespace: Namespace, document_id: str) -> pb.Document | None:
    """The latest version without its text, whatever its groups and even if it was deleted."""
    query = (
        sa.select(versions, documents.c.current_key)
        .join_from(documents, versions, _numbered(versions, documents.c.last_version))
        .where(within(documents, namespace), documents.c.document_id == document_id)
    )
    row = connection.execute(query).first()
    return _documents(connection, [row], current=bool(row.current_key))[0] if row else None


def get_document(
    connection: sa.Connection, namespace: Namespace, groups: Many[str], document_id: str, version: int
) -> pb.Document | None:
    """Version 0 is the current one.

    An old version also needs the groups of the latest, so that restricting a document restricts
    its history, and deleting it does not lift the restriction.
    """
    latest = versions.alias()
    same = within(documents, namespace), documents.c.document_id == document_id
    query = (
        sa.select(versions, contents.c.text, contents.c.blocks, documents.c.current_key)
        .select_from(documents)
        .join(versions, _numbered(versions, sa.literal(version) if version else documents.c.last_version))
        .join(latest, _numbered(latest, documents.c.last_version))
        .join(contents, contents.c.key == versions.c.key)
        .where(*same, _visible(versions.c.key, groups), _visible(latest.c.key, groups))
    )
    row = connection.execute(query).first()
    if row is None or not (version or row.current_key):
        return None
    [document] = _documents(connection, [row], current=row.key == row.current_key)
    document.text = row.text
    for block in (_block(*stored) for stored in row.blocks):
        if depth := len(block.section) if block.kind == "heading" else block.depth:
            document.structure.add(start=block.start, end=block.end, kind=block.kind, depth=depth)
    _add_versions(connection, namespace, groups, [document])
    return document


def list_documents(
    connection: sa.Connection, namespace: Namespace, groups: Many[str], source: str, after: str, limit: int
) -> list[pb.Document]:
    query = (
        sa.select(versions)
        .select_from(_CURRENT)
        .where(
            within(documents, namespace), documents.c.document_id > after, _visible(versions.c.key, groups)
        )
        .where(versions.c.source == source if source else sa.true())
        .order_by(documents.c.document_id)
        .limit(limit)
    )
    found = _documents(connection, connection.execute(query).all(), current=True)
    _add_versions(connection, namespace, groups, found)
    return found


def list_collections(connection: sa.Connection, tenant: str, groups: Many[str]) -> list[pb.Collection]:
    count = sa.select(sa.func.count()).where(
        documents.c.tenant == collections.c.tenant,
        documents.c.collection == collections.c.collection,
        documents.c.current_key.is_not(None),
        _visible(documents.c.current_key, groups),
    )
    query = sa.select(collections.c.collection, count.scalar_subquery(), collections.c.embedder)
    rows = connection.execute(query.where(collections.c.tenant == tenant))
    return [pb.Collection(name=name, documents=number, embedder=embedder) for name, number, embedder in rows]


def locate(
    connection: sa.Connection, collection: Collection, groups: Many[str], ids: Many[str], period: Period
) -> dict[str, tuple[str, int]]:
    """The document id and start of each passage that is current, visible and in the period."""
    query = _locating(collection.namespace, collection.index_name, tuple(groups), period)
    rows = connection.execute(query, {"ids": list(ids)}).all()
    return {passage_id: (document_id, start) for passage_id, document_id, start in rows}


def passages(
    connection: sa.Connection, collection: Collection, groups: Many[str], ranking: Sequence[tuple[str, float]]
) -> list[Passage]:
    """Those passages of a ranking that are current and visible, in its order."""
    query = _reading(collection.namespace, collection.index_name, tuple(groups))
    rows = connection.execute(query, {"ids": list(dict(ranking))}).mappings()
    found = {row["id"]: dict(row) for row in rows}
    # With no groups, only open documents were found.
    allowed = _groups(connection, {row["key"] for row in found.values()}) if groups else {}
    for row in found.values():
        row["allowed_groups"] = allowed.get(row.pop("key"))
        row |= row.pop("structure") or {}
    return [Passage(**found[passage_id], score=score) for passage_id, score in ranking if passage_id in found]


def surrounding(
    connection: sa.Connection, collection: Collection, groups: Many[str], ids: Many[str], reach: int
) -> list[Passage]:
    """The other passages within `reach` characters of the given ones, in their documents' order."""
    given = chunks.alias()
    query = (
        sa.select(chunks.c.id, chunks.c.key, chunks.c.start)
        .distinct()
        .join_from(given, chunks, (chunks.c.key == given.c.key) & (chunks.c.index_name == given.c.index_name))
        .where(given.c.id.in_(list(ids)), chunks.c.id.not_in(list(ids)))
        .where(chunks.c.end > given.c.start - reach, chunks.c.start < given.c.end + reach)
        .order_by(chunks.c.key, chunks.c.start)
    )
    return passages(connection, collection, groups, [(near, 0.0) for near in connection.scalars(query)])


def current_keys(connection: sa.Connection, namespace: Namespace) -> set[str]:
    query = sa.select(documents.c.current_key).where(within(documents, namespace))
    return set(connection.scalars(query.where(documents.c.current_key.is_not(None))))


def current_metadata(
    connection: sa.Connection, namespace: Namespace, groups: Many[str], keys: Many[str], period: Period
) -> dict[str, dict[str, str]]:
    """Return the metadata, by key, of those versions that are current, visible and in the period."""
    query = sa.select(versions.c.key, versions.c.metadata).select_from(_CURRENT)
    query = query.where(
        within(documents, namespace), _visible(versions.c.key, groups), _in_period(period, groups)
    )
    parts = (connection.execute(query.where(versions.c.key.in_(part))) for part in in_batches(keys))
    return {key: metadata for rows in parts for key, metadata in rows}


def version_numbers(
    connection: sa.Connection, namespace: Namespace, groups: Many[str], ids: Many[str], period: Period
) -> dict[str, int]:
    """Return the current version of each of these documents that is visible and in the period."""
    query = sa.select(versions.c.document_id, versions.c.version).select_from(_CURRENT)
    query = query.where(within(documents, namespace), documents.c.document_id.in_(list(ids)))
    return dict(
        connection.execute(query.where(_visible(versions.c.key, groups), _in_period(period, groups))).all()
    )


def content(connection: sa.Connection, key: str) -> Content | None:
    fields = contents.c["text", "blocks", "ocr_pages"]
    query = sa.select(versions, *fields).join_from(versions, contents).where(versions.c.key == key)
    if (row := connection.execute(query).first()) is None:
        return None
    blocks = tuple(_block(*stored) for stored in row.blocks)
    groups = tuple(_groups(connection, [key])[key])
    parsed = Parsed(row.title, row.text, blocks, ocr_pages=frozenset(row.ocr_pages or ()))
    edition = Edition(row.effective_from, row.effective_until, tuple(_superseded(connection, [key])[key]))
    return Content(row.title, parsed, row.url, row.metadata, groups, row.folder, edition)


def _block(
    start: int, end: int, path: list[str], page: int | None, kind: Kind, depth: int | None = None
) -> Block:
    """A version that was stored before revision 0003 has no depths, so its lists are read as flat."""
    flat = int(kind in ("item", "row"))
    return Block(start, end, tuple(path), page, kind, flat if depth is None else depth)


@lru_cache(_KEPT_STATEMENTS)
def _locating(
    namespace: Namespace, index_name: str, groups: tuple[str, ...], period: Period
) -> sa.Select[*tuple[Any, ...]]:
    query = _live(namespace, index_name, groups, chunks.c.id, versions.c.document_id, chunks.c.start)
    return query.where(_in_period(period, groups))


@lru_cache(_KEPT_STATEMENTS)
def _reading(namespace: Namespace, index_name: str, groups: tuple[str, ...]) -> sa.Select[*tuple[Any, ...]]:
    fields = (
        *chunks.c["id", "text", "start", "end", "section", "page", "structure"],
        *versions.c["key", "document_id", "version", "title", "url", "metadata"],
        *versions.c["folder", "effective_from", "effective_until"],
    )
    return _live(namespace, index_name, groups, *fields)


def _live(
    namespace: Namespace, index_name: str, groups: Many[str], *fields: sa.ColumnElement[Any]
) -> sa.Select[*tuple[Any, ...]]:
    """Select the current and visible chunks among the parameter `ids`."""
    return (
        sa.select(*fields)
        .join_from(chunks, versions, versions.c.key == chunks.c.key)
        .where(chunks.c.id.in_(sa.bindparam("ids", expanding=True)), chunks.c.index_name == index_name)
        .where(within(chunks, namespace), _visible(chunks.c.key, groups))
        .where(sa.exists().where(documents.c.current_key == chunks.c.key))
    )


def _visible(key: sa.ColumnElement[str], groups: Many[str]) -> sa.ColumnElement[bool]:
    restricted = sa.exists().where(readers.c.key == key).correlate_except(readers)
    return sa.or_(~restricted, restricted.where(readers.c.name.in_(groups))) if groups else ~restricted


def _in_period(period: Period, groups: Many[str]) -> sa.ColumnElement[bool]:
    """A condition on `versions`. Only a document that the caller can read supersedes another for them."""
    first, last = versions.c.effective_from, versions.c.effective_until
    conditions = []
    if period.earliest or period.latest:
        conditions += [first != "", first.between(period.earliest, period.latest or date.max.isoformat())]
    if period.as_of:
        newer, holder = versions.alias(), documents.alias()
        superseded = (
            sa.exists()
            .where(
                *(
                    supersessions.c[name] == versions.c[name]
                    for name in ("tenant", "collection", "document_id")
                )
            )
            .where(newer.c.key == supersessions.c.key, holder.c.current_key == newer.c.key)
            .where(newer.c.effective_from <= period.as_of, _visible(newer.c.key, groups))
            .correlate(versions)
        )
        conditions += [first <= period.as_of, (last == "") | (last >= period.as_of), ~superseded]
    return sa.and_(sa.true(), *conditions)


def _numbered(table: sa.FromClause, number: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    return _same_document(table) & (table.c.version == number)


def _same_document(table: sa.FromClause) -> sa.ColumnElement[bool]:
    return sa.and_(*(table.c[name] == documents.c[name] for name in ("tenant", "collection", "document_id")))


def _groups(connection: sa.Connection, keys: Many[str]) -> defaultdict[str, list[str]]:
    query = sa.select(readers.c.key, readers.c.name).where(readers.c.key.in_(keys))
    groups = defaultdict(list)
    for key, name in connection.execute(query.order_by(readers.c.position)):
        groups[key].append(name)
    return groups


def _superseded(connection: sa.Connection, keys: Many[str]) -> defaultdict[str, list[str]]:
    query = sa.select(supersessions.c.key, supersessions.c.document_id).where(supersessions.c.key.in_(keys))
    ids = defaultdict(list)
    for key, document_id in connection.execute(query.order_by(supersessions.c.document_id)):
        ids[key].append(document_id)
    return ids


def _add_versions(
    connection: sa.Connection, namespace: Namespace, groups: Many[str], found: Sequence[pb.Document]
) -> None:
    by_id = {document.id: document for document in found}
    query = (
        sa.select(*versions.c["document_id", "version", "create_time"])
        .join_from(documents, versions, _same_document(versions))
        .where(within(documents, namespace), documents.c.document_id.in_(by_id))
        .where(versions.c.version > documents.c.last_version - _LISTED_VERSIONS)
        .where(_visible(versions.c.key, groups))
        .order_by(versions.c.version.desc())
    )
    for document_id, version, create_time in connection.execute(query):
        by_id[document_id].versions.add(version=version, create_time=create_time)


def _documents(connection: sa.Connection, rows: Sequence[Any], *, current: bool) -> list[pb.Document]:
    keys = [row.key for row in rows]
    groups, superseded = _groups(connection, keys), _superseded(connection, keys)
    return [
        pb.Document(
            id=row.document_id,
            version=row.version,
            title=row.title,
            url=row.url,
            metadata=row.metadata,
            allowed_groups=groups[row.key],
            source=row.source,
            chunks=row.chunks,
            create_time=row.create_time,
            current=current,
            warnings=row.warnings,
            edition=pb.Edition(
                effective_from=row.effective_from,
                effective_until=row.effective_until,
                supersedes=superseded[row.key],
            ),
        )
        for row in rows
    ]
