"""The document calls, passed on to retrieval."""

from selfrag.gateway.admission import admit_scope
from selfrag.gateway.peers import Peers
from selfrag.runtime.rpc import Context
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.documents_pb2_grpc import DocumentServiceServicer


class DocumentDoor(DocumentServiceServicer):
    def __init__(self, peers: Peers) -> None:
        self._retrieval = peers.retrieval

    async def UpsertDocuments(
        self, request: pb.UpsertDocumentsRequest, context: Context
    ) -> pb.UpsertDocumentsResponse:
        admit_scope(request.scope)
        return await self._retrieval.UpsertDocuments(request)

    async def DeleteDocuments(
        self, request: pb.DeleteDocumentsRequest, context: Context
    ) -> pb.DeleteDocumentsResponse:
        admit_scope(request.scope)
        return await self._retrieval.DeleteDocuments(request)

    async def GetDocument(self, request: pb.GetDocumentRequest, context: Context) -> pb.GetDocumentResponse:
        admit_scope(request.scope)
        return await self._retrieval.GetDocument(request)

    async def ListDocuments(
        self, request: pb.ListDocumentsRequest, context: Context
    ) -> pb.ListDocumentsResponse:
        admit_scope(request.scope)
        return await self._retrieval.ListDocuments(request)

    async def ListCollections(
        self, request: pb.ListCollectionsRequest, context: Context
    ) -> pb.ListCollectionsResponse:
        admit_scope(request.scope)
        return await self._retrieval.ListCollections(request)

    async def Reindex(self, request: pb.ReindexRequest, context: Context) -> pb.ReindexResponse:
        admit_scope(request.scope)
        return await self._retrieval.Reindex(request)

    async def Search(self, request: pb.SearchRequest, context: Context) -> pb.SearchResponse:
        admit_scope(request.scope)
        return await self._retrieval.Search(request)
