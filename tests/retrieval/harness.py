"""Fakes for the retrieval service, and a short way to call it."""

import asyncio
import os
import re
import threading
import warnings
import zlib
from contextlib import asynccontextmanager

from selfrag.retrieval.index.qdrant import QdrantClient, QdrantStore
from selfrag.retrieval.service import open_service
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.passage_pb2 import Condition, Filter
from selfrag.v1.scope_pb2 import Scope

QDRANT_URL = os.environ.get("TEST_QDRANT_URL")


class WordEmbedder:
    """A hashed bag of words, for which a token is a word."""

    def __init__(self, name="words@1", window=40, width=64):
        self._name, self._window, self._width = name, window, width
        self.documents, self.queries = [], []

    def identity(self):
        return self._name

    def width(self):
        return self._width

    def chunk_tokens(self):
        return self._window

    def count_tokens(self, text):
        return len(text.split())

    def embed_document(self, text):
        self.documents.append(text)
        return self._embed(text)

    def embed_query(self, text):
        self.queries.append(text)
        return self._embed(text)

    def _embed(self, text):
        vector = [0.01] * self._width
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % self._width] += 1
        return vector


def qdrant_client(**local):
    """A client of the server that TEST_QDRANT_URL names, or else in qdrant-client's local mode."""
    return QdrantClient(QDRANT_URL, check_compatibility=False) if QDRANT_URL else QdrantClient(**local)


def collections(client):
    return {collection.name for collection in client.get_collections().collections}


class SharedQdrant:
    """A Qdrant store that outlives services and takes any thread.

    `hook(moment)` runs around every call, with moments such as "before add" and "after add".
    """

    def __init__(self):
        self.client = qdrant_client(location=":memory:")
        self._others = collections(self.client)
        self.hook = lambda moment: None
        self._store = QdrantStore(self.client)
        self._lock = threading.Lock()

    def __getattr__(self, method):
        def call(*arguments):
            self.hook(f"before {method}")
            with self._lock, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Payload indexes have no effect|Local mode performs exact")
                result = getattr(self._store, method)(*arguments)
            self.hook(f"after {method}")
            return result

        return call

    def close(self):
        pass

    def sizes(self):
        """The number of points in each index."""
        return [self.client.count(name).count for name in collections(self.client) - self._others]

    def once(self, moment, action):
        """Hold up the next call at that moment until the coroutine function has run."""
        loop = asyncio.get_running_loop()

        def hook(reached):
            if reached == moment:
                self.hook = lambda moment: None
                asyncio.run_coroutine_threadsafe(action(), loop).result(60)

        self.hook = hook


def document(document_id, text, **fields):
    return pb.DocumentInput(id=document_id, text=text, **fields)


class Caller:
    def __init__(self, servicer, tenant="acme", collection="default", groups=()):
        self.servicer = servicer
        self.scope = Scope(tenant=tenant, collection=collection, groups=groups)

    def scoped(self, **scope):
        return Caller(self.servicer, **scope)

    async def upsert(self, *documents, **options):
        request = pb.UpsertDocumentsRequest(scope=self.scope, documents=documents, **options)
        return list((await self.servicer.UpsertDocuments(request, None)).changes)

    async def put(self, document_id, text, **fields):
        return (await self.upsert(document(document_id, text, **fields)))[0]

    async def delete(self, *ids):
        request = pb.DeleteDocumentsRequest(scope=self.scope, ids=ids)
        return list((await self.servicer.DeleteDocuments(request, None)).changes)

    async def get(self, document_id, version=0):
        request = pb.GetDocumentRequest(scope=self.scope, id=document_id, version=version)
        return (await self.servicer.GetDocument(request, None)).document

    async def page(self, **options):
        return await self.servicer.ListDocuments(pb.ListDocumentsRequest(scope=self.scope, **options), None)

    async def ids(self, **options):
        return [stored.id for stored in (await self.page(**options)).documents]

    async def counts(self):
        response = await self.servicer.ListCollections(pb.ListCollectionsRequest(scope=self.scope), None)
        return {collection.name: collection.documents for collection in response.collections}

    async def reindex(self):
        return await self.servicer.Reindex(pb.ReindexRequest(scope=self.scope), None)

    async def search_all(self, queries, where=None, **options):
        wanted = Filter(
            conditions=[Condition(key=key, values=values) for key, values in (where or {}).items()]
        )
        request = pb.SearchRequest(scope=self.scope, queries=queries, filter=wanted, **options)
        return [list(result.passages) for result in (await self.servicer.Search(request, None)).results]

    async def search(self, query, **options):
        return (await self.search_all([query], **options))[0]

    async def texts(self, query, **options):
        return [passage.text for passage in await self.search(query, **options)]

    async def found(self, query, **options):
        return [passage.document_id for passage in await self.search(query, **options)]


@asynccontextmanager
async def running(settings, embedder=None, indexes=None):
    async with open_service(settings, embedder=embedder or WordEmbedder(), indexes=indexes) as servicer:
        yield Caller(servicer)
