"""Builds the retrieval service from the settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from selfrag.retrieval.disk_checked import DiskCheckedStore
from selfrag.retrieval.embedder import Embedder, Embedders, ModelEmbedder
from selfrag.retrieval.index import IndexStore
from selfrag.retrieval.memory.conversations import ConversationServicer
from selfrag.retrieval.memory.encryption import ConversationCipher
from selfrag.retrieval.memory.expiry import expire_until
from selfrag.retrieval.memory.recall import RecallServicer
from selfrag.retrieval.memory.store import ConversationStore
from selfrag.retrieval.servicer import DocumentServicer
from selfrag.retrieval.store import claims, collections
from selfrag.retrieval.sweeper import Sweeper
from selfrag.runtime.database import Database
from selfrag.runtime.disk import Disk
from selfrag.runtime.register import Store, open_registered
from selfrag.runtime.settings import Settings

MIGRATIONS = Path(__file__).parent / "migrations"


class RetrievalServicer(DocumentServicer, ConversationServicer, RecallServicer):
    def __init__(
        self,
        database: Database,
        indexes: IndexStore,
        embedders: Embedders,
        conversations: ConversationStore,
        settings: Settings,
    ) -> None:
        disk = Disk(settings) if settings.database_url is None else None
        DocumentServicer.__init__(self, database, indexes, embedders, settings.retrieval.cache_size, disk)
        ConversationServicer.__init__(self, database, conversations, settings.memory)
        RecallServicer.__init__(self, database, conversations, embedders.default, settings.memory)


@asynccontextmanager
async def open_service(
    settings: Settings, *, embedder: Embedder | None = None, indexes: IndexStore | None = None
) -> AsyncIterator[RetrievalServicer]:
    """Open the stores, and close them on exit. The embedder loads on first use.

    An `embedder` or `indexes` that is given replaces the one that the settings name.
    """
    async with AsyncExitStack() as stack:
        indexes = indexes or await asyncio.to_thread(open_indexes, settings)
        stack.push_async_callback(asyncio.to_thread, indexes.close)
        database = await stack.enter_async_context(open_registered(settings, document_store(indexes)))
        sweeper = Sweeper(database, indexes)
        if settings.retrieval.qdrant_url is None:
            # Only one process can open Edge, so any existing claim was left by one that has ended.
            await database.write(claims.expire_all)
            await sweeper.sweep()
        stop = asyncio.Event()
        conversations = ConversationStore(ConversationCipher(settings), settings.memory)
        background_tasks = asyncio.gather(
            sweeper.run_until(stop), expire_until(stop, database, conversations)
        )
        try:
            load = partial(ModelEmbedder, settings=settings.models)
            embedders = Embedders(embedder or load(settings.retrieval.embedder), load)
            yield RetrievalServicer(database, indexes, embedders, conversations, settings)
        finally:
            stop.set()
            await background_tasks


def document_store(indexes: IndexStore) -> Store:
    return Store(
        "documents",
        MIGRATIONS,
        collections.positions,
        lambda: "a vector index" if indexes.names() else "",
        collections.has_any_index,
    )


def open_indexes(settings: Settings) -> IndexStore:
    if settings.retrieval.qdrant_url is None:
        return DiskCheckedStore(settings.data_dir / "index", Disk(settings))
    from selfrag.retrieval.index.qdrant import connect  # Importing qdrant_client takes about a second.

    return connect(settings.retrieval)
