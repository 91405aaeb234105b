"""Rebuilds a collection's index beside the one in service, and switches in one transaction."""

import asyncio
from collections.abc import Iterable

from selfrag.errors import ConflictError, InvalidInputError, PreconditionError
from selfrag.retrieval import indexing
from selfrag.retrieval.catalog import Catalog
from selfrag.retrieval.embedder import Embedder
from selfrag.retrieval.entities import ChunkedVersion, Collection, Content, Namespace
from selfrag.retrieval.index import MissingIndexError
from selfrag.retrieval.store import builds, reads
from selfrag.v1 import documents_pb2 as pb

# Each round after the first catches up with what was ingested during the one before.
_ROUNDS = 10


async def rebuild(catalog: Catalog, namespace: Namespace) -> pb.ReindexResponse:
    build = await catalog.build(namespace)
    built: dict[str, int] = {}
    for _ in range(_ROUNDS):
        missing = await catalog.database.read(reads.current_keys, namespace) - built.keys()
        try:
            built |= await _fill(catalog, build, missing)
        except MissingIndexError:
            raise ConflictError("the new index was removed while it was being built; try again") from None
        if response := await catalog.database.write(builds.activate, build, built):
            return response
    raise ConflictError("documents keep arriving faster than the re-index catches up; pause ingestion")


async def _fill(catalog: Catalog, build: Collection, keys: Iterable[str]) -> dict[str, int]:
    """Index the versions, and return the number of chunks in each."""
    counts: dict[str, int] = {}
    group: list[ChunkedVersion] = []
    size = 0
    for key in keys:
        if content := await catalog.database.read(reads.content, key):
            group.append(await asyncio.to_thread(_chunk, catalog.embedders.default, key, content))
            counts[key] = len(group[-1].chunks)
            size += counts[key]
        if size >= indexing.POINTS_PER_WRITE:
            await _write(catalog, build, group)
            group, size = [], 0
    await _write(catalog, build, group)
    return counts


def _chunk(embedder: Embedder, key: str, content: Content) -> ChunkedVersion:
    try:
        return indexing.chunk_version(embedder, key, content)
    except InvalidInputError as error:
        raise PreconditionError(f"this embedder cannot index one of the documents: {error}") from error


async def _write(catalog: Catalog, build: Collection, bodies: list[ChunkedVersion]) -> None:
    async for points in indexing.embed(catalog.embedders.default, build.index_name, bodies):
        await catalog.database.write(builds.renew, build)
        await asyncio.to_thread(catalog.indexes.add, build.index_name, points)
    await catalog.database.write(builds.add, build, bodies)
