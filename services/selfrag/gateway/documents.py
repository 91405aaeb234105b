"""The document calls, passed on to retrieval and recorded."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from selfrag import limits
from selfrag.errors import InvalidInputError, NotFoundError
from selfrag.gateway.actions.state import as_hit
from selfrag.gateway.identity.interceptor import current_principal
from selfrag.gateway.peers import Peers
from selfrag.gateway.recording import CallRecord, recorded
from selfrag.runtime.rpc import Context
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.documents_pb2_grpc import DocumentServiceServicer
from selfrag.v1.events_pb2 import Read
from selfrag.v1.keys_pb2 import ROLE_ADMIN, ROLE_ASK, ROLE_REVIEW
from selfrag.v1.scope_pb2 import REACH_GROUPS, REACH_OWN
from selfrag.v1.trace_pb2 import ACTION_KIND_SEARCH, Action, Step

T = TypeVar("T")


async def search(peers: Peers, record: CallRecord, request: pb.SearchRequest) -> pb.SearchResponse:
    response = await peers.documents.Search(request)
    action = Action(kind=ACTION_KIND_SEARCH, limit=request.limit, dense=request.mode == pb.SEARCH_MODE_DENSE)
    for query, result in zip(request.queries, response.results, strict=True):
        record.add(step=Step(action=action, query=query, hits=map(as_hit, result.passages)))
    return response


def _set_reach(request: pb.UpsertDocumentsRequest) -> None:
    """Tell retrieval which stored text the caller may read, and so may be told is unchanged."""
    principal = current_principal.get()
    if not (principal.has(ROLE_ASK) or principal.has(ROLE_REVIEW)):
        request.scope.reach = REACH_OWN
    elif not (principal.delegate or principal.has(ROLE_ADMIN)):
        request.scope.reach = REACH_GROUPS


class DocumentProxy(DocumentServiceServicer):
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._documents = peers.documents

    async def UpsertDocuments(
        self, request: pb.UpsertDocumentsRequest, context: Context
    ) -> pb.UpsertDocumentsResponse:
        _set_reach(request)
        if request.dry_run:
            return await self._documents.UpsertDocuments(request)
        ids = [document.id for document in request.documents]
        return await self._change("UpsertDocuments", self._documents.UpsertDocuments, request, ids)

    async def DeleteDocuments(
        self, request: pb.DeleteDocumentsRequest, context: Context
    ) -> pb.DeleteDocumentsResponse:
        return await self._change("DeleteDocuments", self._documents.DeleteDocuments, request, request.ids)

    async def Reindex(self, request: pb.ReindexRequest, context: Context) -> pb.ReindexResponse:
        return await self._change("Reindex", self._documents.Reindex, request, ())

    async def GetDocument(self, request: pb.GetDocumentRequest, context: Context) -> pb.GetDocumentResponse:
        async with recorded(self._peers, request.scope, "GetDocument") as record:
            # The id is recorded first, because an error may quote it and erasure must find that event.
            named = Read(method="GetDocument", document_id=request.id[: limits.ID_CHARACTERS])
            read = record.add(read=named).read
            response = await self._documents.GetDocument(request)
            read.version = response.document.version
            record.finish()
            await record.commit()
            return response

    async def Search(self, request: pb.SearchRequest, context: Context) -> pb.SearchResponse:
        async with recorded(self._peers, request.scope, "Search") as record:
            response = await search(self._peers, record, request)
            record.describe(search=request)
            record.finish()
            await record.commit()
            return response

    async def ListDocuments(
        self, request: pb.ListDocumentsRequest, context: Context
    ) -> pb.ListDocumentsResponse:
        return await self._documents.ListDocuments(request)

    async def ListCollections(
        self, request: pb.ListCollectionsRequest, context: Context
    ) -> pb.ListCollectionsResponse:
        return await self._documents.ListCollections(request)

    async def _change(
        self, method: str, call: Callable[[Any], Awaitable[T]], request: Any, ids: Sequence[str]
    ) -> T:
        """The attempt is committed first, so no document changes while the log cannot be written."""
        async with recorded(self._peers, request.scope, method) as record:
            await record.commit()
            try:
                response = await call(request)
            except (InvalidInputError, NotFoundError):
                raise
            except BaseException:
                # After a cancellation or a lost reply, any of them may have changed.
                for document_id in ids[: limits.BATCH_DOCUMENTS]:
                    record.add(
                        document_change=pb.DocumentChange(document_id=document_id[: limits.ID_CHARACTERS])
                    )
                raise
            for change in getattr(response, "changes", ()):
                if change.change != pb.CHANGE_UNCHANGED:
                    record.add(document_change=change)
            record.finish()
            await record.commit()
            return response
