"""Finds and makes collections, and refuses one whose index does not match its documents."""

import asyncio

from selfrag.errors import NotFoundError, PreconditionError
from selfrag.retrieval.embedder import Embedder, Embedders
from selfrag.retrieval.entities import Collection, Namespace, new_key
from selfrag.retrieval.index import FORMAT_VERSION, IndexStore, MissingIndexError
from selfrag.retrieval.store import builds, collections
from selfrag.runtime.database import Database
from selfrag.runtime.scope import DEFAULT_COLLECTION


class Catalog:
    def __init__(self, database: Database, indexes: IndexStore, embedders: Embedders) -> None:
        self.database = database
        self.indexes = indexes
        self.embedders = embedders
        self._counted: set[str] = set()

    async def find(self, namespace: Namespace) -> Collection | None:
        return await self.database.read(collections.find, namespace)

    async def require(self, namespace: Namespace) -> Collection | None:
        """Raise if the collection is missing. The default one gives None until it has a document."""
        collection = await self.find(namespace)
        if collection is None and namespace.collection != DEFAULT_COLLECTION:
            raise NotFoundError(
                f"there is no collection {namespace.collection!r}; "
                f"make it with `selfrag ingest --collection {namespace.collection} PATH`"
            )
        return collection

    async def find_or_create(self, namespace: Namespace) -> Collection:
        return await self.find(namespace) or await self.database.write(
            builds.create_collection, await self.build(namespace)
        )

    async def build(self, namespace: Namespace) -> Collection:
        """Make an empty index. The sweeper removes it unless a collection switches to it."""
        embedder = self.embedders.default
        identity = await asyncio.to_thread(embedder.identity)
        build = Collection(namespace, identity, new_key(), FORMAT_VERSION, revision=0, chunks=0)
        await self.database.write(builds.begin, build)
        await asyncio.to_thread(self.indexes.create, build.index_name, embedder.width())
        return build

    async def check(self, collection: Collection, *, recount: bool = False) -> Embedder:
        """Return the embedder that built the index. Raise unless the index is whole.

        Points are counted once for each index, which catches one restored from an older backup.
        """
        embedder = await asyncio.to_thread(self.embedders.find, collection.embedder)
        if embedder is None:
            raise _stale(
                collection, f"was made by the embedder {collection.embedder}, which cannot be loaded"
            )
        if collection.index_format != FORMAT_VERSION:
            raise _stale(collection, "is in the format of another version of selfrag")
        if recount or collection.index_name not in self._counted:
            try:
                points = await asyncio.to_thread(self.indexes.count, collection.index_name)
            except MissingIndexError:
                points = -1
            if points >= collection.chunks:
                self._counted.add(collection.index_name)
            elif await self.find(collection.namespace) == collection:
                # The collection has not changed meanwhile, so no sweep can explain the missing points.
                self._counted.discard(collection.index_name)
                raise lost_index(collection)
        return embedder


def lost_index(collection: Collection) -> PreconditionError:
    return _stale(collection, "is missing or incomplete")


def _stale(collection: Collection, fault: str) -> PreconditionError:
    name = collection.namespace.collection
    return PreconditionError(
        f"the index of the collection {name!r} {fault}; "
        f"rebuild it with `selfrag documents reindex --collection {name}`"
    )
