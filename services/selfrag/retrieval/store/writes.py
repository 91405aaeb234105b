"""The transactions that change documents. Each takes its collection's lock first."""

from collections.abc import Collection as Many
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from selfrag.errors import ConflictError, NotFoundError
from selfrag.retrieval.changes import decide, failure
from selfrag.retrieval.chunking import Chunk
from selfrag.retrieval.entities import ChunkedVersion, Collection, CurrentVersion, Draft, Namespace
from selfrag.retrieval.formats import Parsed
from selfrag.retrieval.store import claims, collections, reads
from selfrag.retrieval.store.tables import (
    chunks,
    contents,
    documents,
    insert_rows,
    now,
    readers,
    supersessions,
    versions,
    within,
)
from selfrag.retrieval.store.tables import claims as claims_table
from selfrag.text.structure import Block
from selfrag.v1 import documents_pb2 as pb


def begin(connection: sa.Connection, collection: Collection, keys: Mapping[str, str]) -> None:
    """Claim the keys, which map to document ids. From now on, deleting a document stops its write."""
    collections.lock(connection, collection.namespace)
    claims.create(connection, collection.namespace, collection.index_name, keys)


def renew(connection: sa.Connection, collection: Collection, keys: Many[str]) -> set[str]:
    """Return the keys that may still be written."""
    if collections.lock(connection, collection.namespace).index_name != collection.index_name:
        return set()
    return claims.renew(connection, collection.index_name, keys)


def switch(
    connection: sa.Connection, collection: Collection, drafts: Sequence[Draft], same_source_only: bool
) -> list[pb.DocumentChange]:
    """Make each draft current, unless its claim is void or its document has changed since it was made."""
    namespace, index_name = collection.namespace, collection.index_name
    locked = collections.lock(connection, namespace)
    claimed_keys = claims.consume(connection, index_name, [draft.key for draft in drafts])
    ids = [draft.document_id for draft in drafts]
    current_by_id, last_versions = reads.current_versions(connection, namespace, ids)
    changes, accepted, replaced, rejected_keys = [], [], [], []
    for draft in drafts:
        current = current_by_id.get(draft.document_id)
        if locked.index_name != index_name:
            change = _aborted(draft, "the collection was re-indexed meanwhile; send it again")
        elif draft.key not in claimed_keys:
            change = _aborted(draft, "it was deleted, or its write expired, while it was being ingested")
        else:
            change = decide(draft, current, last_versions.get(draft.document_id, 0), same_source_only)
        changes.append(change)
        if draft.body and change.change in (pb.CHANGE_CREATED, pb.CHANGE_UPDATED):
            accepted.append((draft, draft.body, change.version))
            if current:
                replaced.append(current)
        elif draft.body:
            rejected_keys.append(draft.key)
        if current and change.change == pb.CHANGE_UNCHANGED and current.source != draft.source:
            connection.execute(
                versions.update().where(versions.c.key == current.key), {"source": draft.source}
            )
    if rejected_keys:
        claims.discard(connection, namespace, index_name, rejected_keys)
    if accepted:
        _insert_versions(connection, namespace, accepted)
        insert_chunks(connection, namespace, index_name, [body for _, body, _ in accepted])
        _retire(connection, locked, replaced, added=sum(len(body.chunks) for _, body, _ in accepted))
    return changes


def delete(connection: sa.Connection, namespace: Namespace, ids: Sequence[str]) -> list[pb.DocumentChange]:
    locked = collections.lock(connection, namespace)
    stopped = claims.void(connection, namespace, ids)
    current_by_id, _ = reads.current_versions(connection, namespace, ids)
    if current_by_id:
        named = within(documents, namespace), documents.c.document_id.in_(current_by_id)
        connection.execute(documents.update().where(*named).values(current_key=None))
        _retire(connection, locked, list(current_by_id.values()), added=0)

    def outcome(document_id: str) -> pb.DocumentChange:
        change = pb.DocumentChange(document_id=document_id, change=pb.CHANGE_DELETED)
        if current := current_by_id.get(document_id):
            change.version, change.chunks = current.version, current.chunks
        elif document_id not in stopped:
            return failure(document_id, no_such_document(namespace, document_id))
        return change

    return [outcome(document_id) for document_id in ids]


def erase(connection: sa.Connection, namespace: Namespace, document_id: str) -> int:
    """Delete a document with its id and all its versions, and return how many those were."""
    delete(connection, namespace, [document_id])
    connection.execute(
        claims_table.update().where(*_of(claims_table, namespace, document_id)), {"document_id": None}
    )
    connection.execute(supersessions.delete().where(*_of(supersessions, namespace, document_id)))
    connection.execute(documents.delete().where(*_of(documents, namespace, document_id)))
    return connection.execute(versions.delete().where(*_of(versions, namespace, document_id))).rowcount


def count_versions(connection: sa.Connection, namespace: Namespace, document_id: str) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(*_of(versions, namespace, document_id))) or 0


def _of(table: sa.Table, namespace: Namespace, document_id: str) -> tuple[sa.ColumnElement[bool], ...]:
    return within(table, namespace), table.c.document_id == document_id


def no_such_document(namespace: Namespace, document_id: str) -> NotFoundError:
    return NotFoundError(f"no document {document_id!r} in the collection {namespace.collection!r}")


def insert_chunks(
    connection: sa.Connection, namespace: Namespace, index_name: str, bodies: Iterable[ChunkedVersion]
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
            "structure": _structure(chunk, body.content.parsed),
        }
        for body in bodies
        for passage_id, chunk in body.chunks.items()
    )
    insert_rows(connection, chunks, namespace, rows)


def _structure(chunk: Chunk, parsed: Parsed) -> dict[str, Any]:
    text = parsed.text

    def fields(block: Block) -> dict[str, Any]:
        return {"start": block.start, "end": block.end, "kind": block.kind, "depth": block.depth}

    return {
        "blocks": list(map(fields, chunk.blocks)),
        "lead_ins": [fields(block) | {"text": text[block.start : block.end]} for block in chunk.lead_ins],
        "ocr": chunk.page in parsed.ocr_pages,
    }


def _aborted(draft: Draft, reason: str) -> pb.DocumentChange:
    return failure(draft.document_id, ConflictError(reason))


def _retire(
    connection: sa.Connection, locked: Collection, retired: Sequence[CurrentVersion], added: int
) -> None:
    keys = [version.key for version in retired]
    connection.execute(chunks.delete().where(chunks.c.key.in_(keys)))
    claims.discard(connection, locked.namespace, locked.index_name, keys)
    total = locked.chunks + added - sum(version.chunks for version in retired)
    collections.advance(connection, replace(locked, chunks=total))


def _insert_versions(
    connection: sa.Connection, namespace: Namespace, accepted: Sequence[tuple[Draft, ChunkedVersion, int]]
) -> None:
    rows: dict[sa.Table, list[dict[str, Any]]] = {
        table: [] for table in (versions, contents, readers, supersessions, documents)
    }
    for draft, body, version in accepted:
        key, content, parsed = draft.key, body.content, body.content.parsed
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
                "folder": content.folder,
                "effective_from": content.edition.effective_from,
                "effective_until": content.edition.effective_until,
                "warnings": draft.warnings,
            }
        )
        rows[contents].append(
            {"key": key, "text": parsed.text, "blocks": parsed.rows(), "ocr_pages": sorted(parsed.ocr_pages)}
        )
        rows[supersessions] += [{"key": key, "document_id": older} for older in content.edition.supersedes]
        rows[readers] += [{"key": key, "position": n, "name": name} for n, name in enumerate(content.groups)]
        rows[documents].append(
            {"document_id": draft.document_id, "last_version": version, "current_key": key}
        )
    ids = [draft.document_id for draft, _, _ in accepted]
    connection.execute(
        documents.delete().where(within(documents, namespace), documents.c.document_id.in_(ids))
    )
    for table, values in rows.items():
        insert_rows(connection, table, namespace, values)
