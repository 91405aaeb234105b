"""Upserts: claim, parse, embed, write the points, and only then switch versions in SQL."""

import asyncio
import posixpath
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from selfrag.errors import AlreadyExistsError, InvalidInputError
from selfrag.retrieval import indexing
from selfrag.retrieval.catalog import Catalog, lost_index
from selfrag.retrieval.changes import (
    check_source,
    comparable,
    decide,
    digest_of,
    failure,
    is_unchanged,
    with_settings_of,
    written_by,
)
from selfrag.retrieval.editions import edition_of
from selfrag.retrieval.embedder import Embedder
from selfrag.retrieval.entities import Collection, Content, CurrentVersion, Draft, Namespace, new_key
from selfrag.retrieval.formats import parse_isolated, parse_text
from selfrag.retrieval.index import MissingIndexError
from selfrag.retrieval.store import claims, reads, writes
from selfrag.retrieval.validation import check_document, check_superseded
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.scope_pb2 import Scope

# Slow parsing must not hold a group open until its claims expire.
_GROUP_SECONDS = 30


async def upsert(
    catalog: Catalog, namespace: Namespace, request: pb.UpsertDocumentsRequest
) -> list[pb.DocumentChange]:
    """A call that is cut short keeps the groups that it finished, and the sweeper clears the rest."""
    accepted, refused = _validate(request.documents)
    run = _preview if request.dry_run else _store
    outcomes = await run(catalog, namespace, accepted, request) if accepted else []
    by_id = {change.document_id: change for change in outcomes}
    return [
        refused.get(position) or by_id[document.id] for position, document in enumerate(request.documents)
    ]


async def _preview(
    catalog: Catalog,
    namespace: Namespace,
    documents: dict[str, pb.DocumentInput],
    request: pb.UpsertDocumentsRequest,
) -> list[pb.DocumentChange]:
    collection = await catalog.find(namespace)
    embedder = await catalog.check(collection, recount=True) if collection else catalog.embedders.default
    ids = [document.id for document in documents.values()]
    current_by_id, last = await catalog.database.read(reads.current_versions, namespace, ids)
    earlier = await _settings_to_keep(catalog, namespace, documents)
    changes: list[pb.DocumentChange] = []
    async for drafts, failures in _groups(embedder, documents, earlier, current_by_id, request):
        changes += failures.values()
        for draft in drafts:
            current = current_by_id.get(draft.document_id)
            changes.append(decide(draft, current, last.get(draft.document_id, 0), request.same_source_only))
    return changes


async def _store(
    catalog: Catalog,
    namespace: Namespace,
    documents: dict[str, pb.DocumentInput],
    request: pb.UpsertDocumentsRequest,
) -> list[pb.DocumentChange]:
    collection = await catalog.find_or_create(namespace)
    ids = {key: document.id for key, document in documents.items()}
    embedder = await catalog.check(collection, recount=True)
    await catalog.database.write(writes.begin, collection, ids)
    current_by_id, _ = await catalog.database.read(reads.current_versions, namespace, list(ids.values()))
    earlier = await _settings_to_keep(catalog, namespace, documents)
    changes: list[pb.DocumentChange] = []
    async for drafts, failures in _groups(embedder, documents, earlier, current_by_id, request):
        await _write_points(catalog, collection, embedder, drafts, list(ids))
        changes += await catalog.database.write(writes.switch, collection, drafts, request.same_source_only)
        if failures:
            changes += failures.values()
            await catalog.database.write(claims.consume, collection.index_name, list(failures))
    return changes


async def _settings_to_keep(
    catalog: Catalog, namespace: Namespace, documents: dict[str, pb.DocumentInput]
) -> dict[str, pb.Document | None]:
    """Read these after the current versions. A change in between then aborts the write, and is not undone."""
    return {
        key: await catalog.database.read(reads.latest_version, namespace, document.id)
        for key, document in documents.items()
        if document.keep_settings
    }


async def _groups(
    embedder: Embedder,
    documents: dict[str, pb.DocumentInput],
    earlier: dict[str, pb.Document | None],
    current_by_id: dict[str, CurrentVersion],
    request: pb.UpsertDocumentsRequest,
) -> AsyncIterator[tuple[list[Draft], dict[str, pb.DocumentChange]]]:
    """Yield groups of drafts with about POINTS_PER_WRITE chunks, each with its failures by key."""
    drafts: list[Draft] = []
    failures: dict[str, pb.DocumentChange] = {}
    size, since = 0, time.monotonic()
    for key, document in documents.items():
        current, kept = current_by_id.get(document.id), earlier.get(key)
        document.source = document.source or (kept.source if kept else "")
        try:
            if request.same_source_only:
                check_source(current, document.source)
            content = await _content(document)
            # A caller outside its groups must not move its address and metadata into groups of their own.
            if kept and not (content.groups and comparable(request.scope, kept.allowed_groups) == "none"):
                content = with_settings_of(kept, content)
            draft = await asyncio.to_thread(_draft, embedder, key, document, content, current, request.scope)
        except (AlreadyExistsError, InvalidInputError) as error:
            failures[key] = failure(document.id, error)
        else:
            drafts.append(draft)
            size += len(draft.body.chunks) if draft.body else 0
        if size >= indexing.POINTS_PER_WRITE or time.monotonic() - since > _GROUP_SECONDS:
            yield drafts, failures
            drafts, failures, size, since = [], {}, 0, time.monotonic()
    if drafts or failures:
        yield drafts, failures


def _draft(
    embedder: Embedder,
    key: str,
    document: pb.DocumentInput,
    content: Content,
    current: CurrentVersion | None,
    scope: Scope,
) -> Draft:
    digest, among = written_by(digest_of(content), scope.caller), comparable(scope, content.groups)
    body = (
        None
        if current and is_unchanged(current, digest, among)
        else indexing.chunk_version(embedder, key, content)
    )
    base = current.key if current else None
    return Draft(document.id, key, document.source, digest, base, body, content.parsed.warnings, among)


async def _write_points(
    catalog: Catalog, collection: Collection, embedder: Embedder, drafts: Sequence[Draft], keys: list[str]
) -> None:
    claimed_keys = await catalog.database.write(writes.renew, collection, keys)
    bodies = [draft.body for draft in drafts if draft.body and draft.key in claimed_keys]
    async for points in indexing.embed(embedder, collection.index_name, bodies):
        claimed_keys = await catalog.database.write(writes.renew, collection, keys)
        if points := [point for point in points if point.key in claimed_keys]:
            try:
                await asyncio.to_thread(catalog.indexes.add, collection.index_name, points)
            except MissingIndexError:
                if await catalog.database.write(writes.renew, collection, keys):
                    raise lost_index(collection) from None
                return  # A re-index replaced the index. `writes.switch` reports that per document.


def _validate(
    documents: Sequence[pb.DocumentInput],
) -> tuple[dict[str, pb.DocumentInput], dict[int, pb.DocumentChange]]:
    """The well-formed documents under new keys, and the refusals by position."""
    accepted, refused, seen = {}, {}, set()
    for position, document in enumerate(documents):
        try:
            check_document(document)
            if document.id in seen:
                raise InvalidInputError("an earlier document of this batch has the same id")
        except InvalidInputError as error:
            refused[position] = failure(document.id, error)
        else:
            seen.add(document.id)
            accepted[new_key()] = document
    return accepted, refused


async def _content(document: pb.DocumentInput) -> Content:
    if document.HasField("file"):
        parsed = await parse_isolated(document.file.name, document.file.data)
        title = document.title or parsed.title or PurePath(document.file.name).stem
        folder = posixpath.dirname(document.id) if document.id.endswith(document.file.name) else ""
    else:
        parsed, title, folder = await asyncio.to_thread(parse_text, document.text), document.title, ""
    edition, warnings = edition_of(document, parsed.properties)
    check_superseded(edition.supersedes)
    parsed = replace(parsed, warnings=(*parsed.warnings, *warnings))
    groups = tuple(sorted(set(document.allowed_groups)))
    return Content(title, parsed, document.url, dict(document.metadata), groups, folder, edition)
