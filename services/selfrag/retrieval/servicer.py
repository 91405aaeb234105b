"""selfrag.v1.DocumentService and RetrievalService."""

import base64
from functools import partial

from selfrag.errors import InvalidInputError, NotFoundError
from selfrag.inference.worker import infer
from selfrag.retrieval import validation
from selfrag.retrieval.catalog import Catalog
from selfrag.retrieval.changes import failure
from selfrag.retrieval.editions import Period
from selfrag.retrieval.embedder import Embedders
from selfrag.retrieval.entities import Namespace
from selfrag.retrieval.index import IndexStore
from selfrag.retrieval.ingestion import upsert
from selfrag.retrieval.reindexing import rebuild
from selfrag.retrieval.rewording import reword
from selfrag.retrieval.search import Search
from selfrag.retrieval.store import reads, writes
from selfrag.retrieval.sweeper import Sweeper
from selfrag.runtime.database import Database
from selfrag.runtime.disk import Disk, Use
from selfrag.runtime.rpc import Context
from selfrag.runtime.scope import DEFAULT_COLLECTION
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1 import documents_pb2_grpc
from selfrag.v1.retrieval_pb2 import (
    EraseDocumentRequest,
    EraseDocumentResponse,
    GetVersionsRequest,
    GetVersionsResponse,
    RewordRequest,
    RewordResponse,
    SurroundRequest,
    SurroundResponse,
)
from selfrag.v1.retrieval_pb2_grpc import RetrievalServiceServicer

_DEFAULT_PAGE_SIZE = 100
# Enough on each side of a passage for the longest excerpt.
_SURROUNDING_CHARACTERS = 3_000
# An abbreviation is used in many passages, and defined in one.
_REWORDING_PASSAGES = 60
# Text is stored whole and in chunks, and each goes through SQLite's write-ahead log.
_STORED_COPIES = 4


class DocumentServicer(documents_pb2_grpc.DocumentServiceServicer, RetrievalServiceServicer):
    def __init__(
        self,
        database: Database,
        indexes: IndexStore,
        embedders: Embedders,
        cache_size: int,
        disk: Disk | None,
    ) -> None:
        self._disk = disk
        self._database = database
        self._embedder = embedders.default
        self._catalog = Catalog(database, indexes, embedders)
        self._search = Search(self._catalog, cache_size)
        self._sweeper = Sweeper(database, indexes)

    async def warm(self) -> None:
        """Load the embedder now, and not during the first call that needs it."""
        await infer(self._embedder.embed_query, "ready")

    async def UpsertDocuments(
        self, request: pb.UpsertDocumentsRequest, context: Context
    ) -> pb.UpsertDocumentsResponse:
        validation.check_batch(request.documents, "documents")
        if self._disk and not request.dry_run:
            self._disk.require(Use.DOCUMENTS, _STORED_COPIES * request.ByteSize())
        changes = await upsert(self._catalog, Namespace.of(request.scope), request)
        if not request.dry_run:
            await self._sweeper.sweep()
        return pb.UpsertDocumentsResponse(changes=changes)

    async def DeleteDocuments(
        self, request: pb.DeleteDocumentsRequest, context: Context
    ) -> pb.DeleteDocumentsResponse:
        validation.check_batch(request.ids, "ids")
        namespace, changes = Namespace.of(request.scope), {}
        exists = await self._catalog.require(namespace)
        for document_id in request.ids:
            try:
                validation.check_id(document_id)
                if not exists:
                    raise writes.no_such_document(namespace, document_id)
            except (InvalidInputError, NotFoundError) as error:
                changes[document_id] = failure(document_id, error)
        if ids := [document_id for document_id in request.ids if document_id not in changes]:
            changes |= zip(ids, await self._database.write(writes.delete, namespace, ids), strict=True)
            await self._sweeper.sweep()
        return pb.DeleteDocumentsResponse(changes=[changes[document_id] for document_id in request.ids])

    async def EraseDocument(self, request: EraseDocumentRequest, context: Context) -> EraseDocumentResponse:
        validation.check_id(request.id)
        namespace = Namespace.of(request.scope)
        if not await self._catalog.require(namespace):
            return EraseDocumentResponse()
        if request.dry_run:
            return EraseDocumentResponse(
                versions=await self._database.read(writes.count_versions, namespace, request.id)
            )
        versions = await self._database.write(writes.erase, namespace, request.id)
        await self._sweeper.sweep()
        await self._database.purge()
        return EraseDocumentResponse(versions=versions)

    async def GetDocument(self, request: pb.GetDocumentRequest, context: Context) -> pb.GetDocumentResponse:
        validation.check_id(request.id)
        if request.version < 0:
            raise InvalidInputError(f"the version is {request.version}, and versions count from 1")
        namespace, groups = Namespace.of(request.scope), list(request.scope.groups)
        await self._catalog.require(namespace)
        if document := await self._database.read(
            reads.get_document, namespace, groups, request.id, request.version
        ):
            return pb.GetDocumentResponse(document=document)
        missing = writes.no_such_document(namespace, request.id)
        raise NotFoundError(f"{missing} has a version {request.version}") if request.version else missing

    async def ListDocuments(
        self, request: pb.ListDocumentsRequest, context: Context
    ) -> pb.ListDocumentsResponse:
        validation.check_range(request.page_size, validation.PAGE_DOCUMENTS, "the page size")
        namespace, groups = Namespace.of(request.scope), list(request.scope.groups)
        size, after = request.page_size or _DEFAULT_PAGE_SIZE, _last_id(request.page_token)
        await self._catalog.require(namespace)
        found = await self._database.read(
            reads.list_documents, namespace, groups, request.source, after, size + 1
        )
        token = _page_token(found[size - 1].id) if len(found) > size else ""
        return pb.ListDocumentsResponse(documents=found[:size], next_page_token=token)

    async def ListCollections(
        self, request: pb.ListCollectionsRequest, context: Context
    ) -> pb.ListCollectionsResponse:
        found = await self._database.read(
            reads.list_collections, request.scope.tenant, list(request.scope.groups)
        )
        named = {
            collection.name: collection for collection in (pb.Collection(name=DEFAULT_COLLECTION), *found)
        }
        return pb.ListCollectionsResponse(collections=[named[name] for name in sorted(named)])

    async def Reindex(self, request: pb.ReindexRequest, context: Context) -> pb.ReindexResponse:
        namespace = Namespace.of(request.scope)
        if not await self._catalog.require(namespace):
            return pb.ReindexResponse()
        response = await rebuild(self._catalog, namespace)
        await self._sweeper.sweep()
        return response

    async def Search(self, request: pb.SearchRequest, context: Context) -> pb.SearchResponse:
        validation.check_search(request)
        response = pb.SearchResponse()
        for query in request.queries:
            response.results.add(passages=await self._search.run(Namespace.of(request.scope), query, request))
        return response

    async def Reword(self, request: RewordRequest, context: Context) -> RewordResponse:
        search = pb.SearchRequest(
            scope=request.scope, queries=[request.query], limit=_REWORDING_PASSAGES, filter=request.filter
        )
        validation.check_search(search)
        if not (collection := await self._catalog.require(Namespace.of(request.scope))):
            return RewordResponse(query=request.query)
        embedder = await self._catalog.check(collection)
        await infer(embedder.count_tokens, "")  # Loads the tokenizer off the event loop.
        find = partial(self._search.containing, collection, request=search)
        # A word that is a single token is common, so it is no typo or lower-case abbreviation.
        query, sources = await reword(request.query, find, lambda word: embedder.count_tokens(word) == 1)
        return RewordResponse(query=query, sources=sources)

    async def Surround(self, request: SurroundRequest, context: Context) -> SurroundResponse:
        if not (collection := await self._catalog.require(Namespace.of(request.scope))):
            return SurroundResponse()
        groups, ids = list(request.scope.groups), list(request.passage_ids)
        found = await self._database.read(reads.surrounding, collection, groups, ids, _SURROUNDING_CHARACTERS)
        return SurroundResponse(passages=found)

    async def GetVersions(self, request: GetVersionsRequest, context: Context) -> GetVersionsResponse:
        namespace, groups = Namespace.of(request.scope), list(request.scope.groups)
        period = Period.of(request.filter) if request.HasField("filter") else Period()
        found = await self._database.read(
            reads.version_numbers, namespace, groups, list(request.document_ids), period
        )
        return GetVersionsResponse(versions=found)


def _page_token(last_id: str) -> str:
    return "1." + base64.urlsafe_b64encode(last_id.encode()).decode()


def _last_id(page_token: str) -> str:
    if not page_token:
        return ""
    try:
        last_id = base64.urlsafe_b64decode(page_token[2:]).decode()
        validation.check_id(last_id)
        if _page_token(last_id) == page_token:
            return last_id
    except (ValueError, InvalidInputError):
        pass
    raise InvalidInputError("the page token did not come from ListDocuments")
