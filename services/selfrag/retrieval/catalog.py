"""Finds and makes collections, and refuses one whose index does not match its documents."""

import asyncio
import math

from cachetools import TTLCache

from selfrag.errors import NotFoundError, PreconditionError
from selfrag.retrieval import probe
from selfrag.retrieval.embedder import Embedder, Embedders
from selfrag.retrieval.entities import Collection, Namespace, new_key
from selfrag.retrieval.index import FORMAT_VERSION, IndexStore
from selfrag.retrieval.store import builds, collections
from selfrag.runtime.database import Database
from selfrag.runtime.scope import DEFAULT_COLLECTION

_CHECK_SECONDS = 300


class Catalog:
    def __init__(self, database: Database, indexes: IndexStore, embedders: Embedders) -> None:
        self.database = database
        self.indexes = indexes
        self.embedders = embedders
        self._checked: TTLCache[str, bool] = TTLCache(math.inf, _CHECK_SECONDS)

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

        An index is probed on first use and every few minutes, which catches a damaged or an older one.
        """
        embedder = await asyncio.to_thread(self.embedders.find, collection.embedder)
        if embedder is None:
            raise _stale(
                collection, f"was made by the embedder {collection.embedder}, which cannot be loaded"
            )
        if collection.index_format != FORMAT_VERSION:
            raise _stale(collection, "is in the format of another version of selfrag")
        is_due = collection.index_name not in self._checked
        if recount or is_due:
            sample = await self.database.read(probe.take_sample, collection) if is_due else None
            if await asyncio.to_thread(probe.is_whole, self.indexes, collection, sample):
                if is_due:
                    self._checked[collection.index_name] = True
            elif await self.find(collection.namespace) == collection:
                # The collection has not changed meanwhile, so no sweep can explain the missing points.
                self._checked.pop(collection.index_name, None)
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
