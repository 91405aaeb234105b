"""The transactions that change documents. Each takes its collection's lock first."""

from collections.abc import Collection as Many
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import sqlalchemy as sa

from selfrag.errors import ConflictError, NotFoundError
from selfrag.retrieval.changes import decide, failure
from selfrag.retrieval.chunking import Chunk
from selfrag.retrieval.records import Chunked, Collection, Draft, Head, Place
from selfrag.retrieval.store import claims, collections, reads
from selfrag.retrieval.store.tables import chunks, contents, documents, now, readers, versions, within
from selfrag.retrieval.store.tables import claims as claims_table
from selfrag.text.structure import Block
from selfrag.v1 import documents_pb2 as pb


def begin(connection: sa.Connection, collection: Collection, keys: Mapping[str, str]) -> None:
    """Announce writes, given as document ids by key. From here on, a delete stops them."""
    collections.lock(connection, collection.place)
    claims.stake(connection, collection.place, collection.index_name, keys)


def renew(connection: sa.Connection, collection: Collection, keys: Many[str]) -> set[str]:
    """Return the keys that may still be written."""
    if collections.lock(connection, collection.place).index_name != collection.index_name:
        return set()
    return claims.renew(connection, collection.index_name, keys)


def switch(
    connection: sa.Connection, collection: Collection, drafts: Sequence[Draft], same_source_only: bool
) -> list[pb.DocumentChange]:
    """Make each draft current, unless its claim is void or its document has changed since it was made."""
    place, index_name = collection.place, collection.index_name
    locked = collections.lock(connection, place)
    standing = claims.consume(connection, index_name, [draft.key for draft in drafts])
    heads, last_versions = reads.heads(connection, place, [draft.document_id for draft in drafts])
    changes, winners, replaced, losers = [], [], [], []
    for draft in drafts:
        head = heads.get(draft.document_id)
        if locked.index_name != index_name:
            change = _aborted(draft, "the collection was re-indexed meanwhile; send it again")
        elif draft.key not in standing:
            change = _aborted(draft, "it was deleted, or its write expired, while it was being ingested")
        else:
            change = decide(draft, head, last_versions.get(draft.document_id, 0), same_source_only)
        changes.append(change)
        if draft.body and change.change in (pb.CHANGE_CREATED, pb.CHANGE_UPDATED):
            winners.append((draft, draft.body, change.version))
            replaced += [head] if head else []
        elif draft.body:
            losers.append(draft.key)
        if head and change.change == pb.CHANGE_UNCHANGED and head.source != draft.source:
            connection.execute(versions.update().where(versions.c.key == head.key), {"source": draft.source})
    if losers:
        claims.discard(connection, place, index_name, losers)
    if winners:
        _insert_versions(connection, place, winners)
        insert_chunks(connection, place, index_name, [body for _, body, _ in winners])
        _retire(connection, locked, replaced, added=sum(len(body.chunks) for _, body, _ in winners))
    return changes


def delete(connection: sa.Connection, place: Place, ids: Sequence[str]) -> list[pb.DocumentChange]:
    locked = collections.lock(connection, place)
    stopped = claims.void(connection, place, ids)
    heads, _ = reads.heads(connection, place, ids)
    if heads:
        named = within(documents, place), documents.c.document_id.in_(heads)
        connection.execute(documents.update().where(*named).values(current_key=None))
        _retire(connection, locked, list(heads.values()), added=0)

    def outcome(document_id: str) -> pb.DocumentChange:
        change = pb.DocumentChange(document_id=document_id, change=pb.CHANGE_DELETED)
        if head := heads.get(document_id):
            change.version, change.chunks = head.version, head.chunks
        elif document_id not in stopped:
            return failure(document_id, no_such_document(place, document_id))
        return change

    return [outcome(each) for each in ids]


def erase(connection: sa.Connection, place: Place, document_id: str) -> int:
    """Delete a document with its id and all its versions, and return how many those were."""
    delete(connection, place, [document_id])
    connection.execute(
        claims_table.update().where(*_of(claims_table, place, document_id)), {"document_id": None}
    )
    connection.execute(documents.delete().where(*_of(documents, place, document_id)))
    return connection.execute(versions.delete().where(*_of(versions, place, document_id))).rowcount


def count_versions(connection: sa.Connection, place: Place, document_id: str) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(*_of(versions, place, document_id))) or 0


def _of(table: sa.Table, place: Place, document_id: str) -> tuple[sa.ColumnElement[bool], ...]:
    return within(table, place), table.c.document_id == document_id


def no_such_document(place: Place, document_id: str) -> NotFoundError:
    return NotFoundError(f"no document {document_id!r} in the collection {place.collection!r}")


def insert_chunks(
    connection: sa.Connection, place: Place, index_name: str, bodies: Iterable[Chunked]
) -> None:
    rows = (
        {
            "id": passage_id,
            "key": body.key,
            "index_name": index_name,
            "start": chunk.start,
            "end": chunk.end,
            "page": chunk.page,
            "section": chunk.section,
            "text": body.content.parsed.text[chunk.start : chunk.end],
            "structure": _structure(chunk, body.content.parsed.text),
        }
        for body in bodies
        for passage_id, chunk in body.chunks.items()
    )
    _insert(connection, chunks, place, rows)


def _structure(chunk: Chunk, text: str) -> dict[str, list[dict[str, Any]]]:
    def fields(block: Block) -> dict[str, Any]:
        return {"start": block.start, "end": block.end, "kind": block.kind, "depth": block.depth}

    return {
        "blocks": list(map(fields, chunk.blocks)),
        "lead_ins": [fields(block) | {"text": text[block.start : block.end]} for block in chunk.lead_ins],
    }


def _aborted(draft: Draft, reason: str) -> pb.DocumentChange:
    return failure(draft.document_id, ConflictError(reason))


def _retire(connection: sa.Connection, locked: Collection, heads: Sequence[Head], added: int) -> None:
    keys = [head.key for head in heads]
    connection.execute(chunks.delete().where(chunks.c.key.in_(keys)))
    claims.discard(connection, locked.place, locked.index_name, keys)
    total = locked.chunks + added - sum(head.chunks for head in heads)
    collections.advance(connection, replace(locked, chunks=total))


def _insert_versions(
    connection: sa.Connection, place: Place, winners: Sequence[tuple[Draft, Chunked, int]]
) -> None:
    rows: dict[sa.Table, list[dict[str, Any]]] = {versions: [], contents: [], readers: [], documents: []}
    for draft, body, version in winners:
        key, content = draft.key, body.content
        rows[versions].append(
            {
                "key": key,
                "document_id": draft.document_id,
                "version": version,
                "digest": draft.digest,
                "title": content.title,
                "url": content.url,
                "source": draft.source,
                "metadata": content.metadata,
                "chunks": len(body.chunks),
                "create_time": now(),
            }
        )
        blocks = content.parsed.rows()
        rows[contents].append({"key": key, "text": content.parsed.text, "blocks": blocks})
        rows[readers] += [{"key": key, "position": n, "name": name} for n, name in enumerate(content.groups)]
        rows[documents].append(
            {"document_id": draft.document_id, "last_version": version, "current_key": key}
        )
    ids = [draft.document_id for draft, _, _ in winners]
    connection.execute(documents.delete().where(within(documents, place), documents.c.document_id.in_(ids)))
    for table, values in rows.items():
        _insert(connection, table, place, values)


def _insert(connection: sa.Connection, table: sa.Table, place: Place, rows: Iterable[dict[str, Any]]) -> None:
    shared = asdict(place)
    if values := [shared | row for row in rows]:
        connection.execute(table.insert(), values)
