"""Reviewers' calls, passed on to audit."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from selfrag.gateway.peers import Peers
from selfrag.runtime.rpc import Context, read_stream
from selfrag.v1 import audit_pb2 as pb
from selfrag.v1.audit_pb2_grpc import AuditServiceServicer
from selfrag.v1.recall_pb2 import EraseTurnsRequest
from selfrag.v1.retrieval_pb2 import EraseDocumentRequest


def _unary(method: str) -> Any:
    async def forward(self: "AuditProxy", request: Any, context: Context) -> Any:
        return await getattr(self.peers.audit, method)(request)

    return forward


def _streaming(method: str) -> Any:
    async def forward(self: "AuditProxy", request: Any, context: Context) -> AsyncGenerator[Any]:
        responses = read_stream(getattr(self.peers.audit, method), request, "the audit service")
        async with aclosing(responses):
            async for response in responses:
                yield response

    return forward


class AuditProxy(AuditServiceServicer):
    def __init__(self, peers: Peers) -> None:
        self.peers = peers

    ListRequests = _unary("ListRequests")
    GetRequest = _unary("GetRequest")
    Export = _streaming("Export")
    Tail = _streaming("Tail")
    AddReview = _unary("AddReview")
    Replay = _streaming("Replay")
    PlaceHold = _unary("PlaceHold")
    ReleaseHold = _unary("ReleaseHold")
    ListHolds = _unary("ListHolds")
    GetStatistics = _unary("GetStatistics")
    GetStatus = _unary("GetStatus")

    async def Erase(self, request: pb.EraseRequest, context: Context) -> pb.EraseResponse:
        """Audit goes first, since it knows the holds. A repeat finishes an erasure that was cut short."""
        scope, target = request.scope, request.target
        document = EraseDocumentRequest(scope=scope, id=target.document_id, dry_run=True)
        if target.document_id:
            # This dry run fails for an unknown collection, before anything has been erased.
            await self.peers.retrieval.EraseDocument(document)
        response = await self.peers.audit.Erase(request)
        if target.document_id:
            document.dry_run = request.dry_run
            response.document_versions = (await self.peers.retrieval.EraseDocument(document)).versions
        # Turns are erased after the document, so that no new turn can cite it.
        turns = EraseTurnsRequest(scope=scope, target=target, dry_run=request.dry_run)
        response.turns = (await self.peers.recall.EraseTurns(turns)).turns
        return response
