"""Rebuilds a collection's index beside the one in service, and switches in one transaction."""

import asyncio
from collections.abc import Iterable

from selfrag.errors import ConflictError, InvalidInputError, PreconditionError
from selfrag.retrieval import indexing
from selfrag.retrieval.catalog import Catalog
from selfrag.retrieval.embedder import Embedder
from selfrag.retrieval.entities import ChunkedVersion, Collection, Content, Namespace
from selfrag.retrieval.index import IndexStore, MissingIndexError
from selfrag.retrieval.store import builds, reads
from selfrag.runtime.database import Database
from selfrag.v1 import documents_pb2 as pb

# Each round after the first catches up with what was ingested during the one before.
_ROUNDS = 10


class Reindexing:
    def __init__(self, database: Database, indexes: IndexStore, embedder: Embedder, catalog: Catalog) -> None:
        self._database = database
        self._indexes = indexes
        self._embedder = embedder
        self._catalog = catalog

    async def rebuild(self, namespace: Namespace) -> pb.ReindexResponse:
        build = await self._catalog.build(namespace)
        built: dict[str, int] = {}
        for _ in range(_ROUNDS):
            missing = await self._database.read(reads.current_keys, namespace) - built.keys()
            try:
                built |= await self._fill(build, missing)
            except MissingIndexError:
                raise ConflictError("the new index was removed while it was being built; try again") from None
            if response := await self._database.write(builds.activate, build, built):
                return response
        raise ConflictError("documents keep arriving faster than the re-index catches up; pause ingestion")

    async def _fill(self, build: Collection, keys: Iterable[str]) -> dict[str, int]:
        """Index the versions, and return the number of chunks in each."""
        counts: dict[str, int] = {}
        group: list[ChunkedVersion] = []
        size = 0
        for key in keys:
            if content := await self._database.read(reads.content, key):
                group.append(await asyncio.to_thread(self._chunk, key, content))
                counts[key] = len(group[-1].chunks)
                size += counts[key]
            if size >= indexing.POINTS_PER_WRITE:
                await self._write(build, group)
                group, size = [], 0
        await self._write(build, group)
        return counts

    def _chunk(self, key: str, content: Content) -> ChunkedVersion:
        try:
            return indexing.chunk_version(self._embedder, key, content)
        except InvalidInputError as error:
            raise PreconditionError(f"this embedder cannot index one of the documents: {error}") from error

    async def _write(self, build: Collection, bodies: list[ChunkedVersion]) -> None:
        async for points in indexing.embed(self._embedder, build.index_name, bodies):
            await self._database.write(builds.renew, build)
            await asyncio.to_thread(self._indexes.add, build.index_name, points)
        await self._database.write(builds.add, build, bodies)
