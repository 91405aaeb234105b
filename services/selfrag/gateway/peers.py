"""The gateway's connections to the other services."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from grpc.aio import Channel

from selfrag.runtime.rpc import open_channel
from selfrag.runtime.settings.security import TlsSettings
from selfrag.runtime.tls import peer_credentials
from selfrag.v1 import (
    audit_pb2_grpc,
    conversations_pb2_grpc,
    critique_pb2_grpc,
    documents_pb2_grpc,
    generation_pb2_grpc,
    key_lookup_pb2_grpc,
    keys_pb2_grpc,
    recall_pb2_grpc,
    recorder_pb2_grpc,
    retrieval_pb2_grpc,
    selection_pb2_grpc,
)

if TYPE_CHECKING:
    from selfrag.v1.audit_pb2_grpc import AuditServiceAsyncStub
    from selfrag.v1.conversations_pb2_grpc import ConversationServiceAsyncStub
    from selfrag.v1.critique_pb2_grpc import CritiqueServiceAsyncStub
    from selfrag.v1.documents_pb2_grpc import DocumentServiceAsyncStub
    from selfrag.v1.generation_pb2_grpc import GenerationServiceAsyncStub
    from selfrag.v1.key_lookup_pb2_grpc import KeyLookupServiceAsyncStub
    from selfrag.v1.keys_pb2_grpc import KeyServiceAsyncStub
    from selfrag.v1.recall_pb2_grpc import RecallServiceAsyncStub
    from selfrag.v1.recorder_pb2_grpc import RecorderServiceAsyncStub
    from selfrag.v1.retrieval_pb2_grpc import RetrievalServiceAsyncStub
    from selfrag.v1.selection_pb2_grpc import SelectionServiceAsyncStub

T = TypeVar("T")


@dataclass(frozen=True)
class Peers:
    generation: "GenerationServiceAsyncStub"
    documents: "DocumentServiceAsyncStub"
    critique: "CritiqueServiceAsyncStub"
    selection: "SelectionServiceAsyncStub"
    retrieval: "RetrievalServiceAsyncStub"
    conversations: "ConversationServiceAsyncStub"
    recall: "RecallServiceAsyncStub"
    recorder: "RecorderServiceAsyncStub"
    audit: "AuditServiceAsyncStub"
    keys: "KeyServiceAsyncStub"
    key_lookup: "KeyLookupServiceAsyncStub"
    channels: Mapping[str, Channel]
    """By the name of the service."""


@asynccontextmanager
async def connect(addresses: Mapping[str, str], tls: TlsSettings | None = None) -> AsyncIterator[Peers]:
    credentials = peer_credentials(tls) if tls else None
    async with AsyncExitStack() as stack:
        channels = {
            name: await stack.enter_async_context(open_channel(name, at, credentials))
            for name, at in addresses.items()
        }
        yield Peers(
            generation_pb2_grpc.GenerationServiceStub(channels["generation"]),
            documents_pb2_grpc.DocumentServiceStub(channels["retrieval"]),
            critique_pb2_grpc.CritiqueServiceStub(channels["critique"]),
            selection_pb2_grpc.SelectionServiceStub(channels["selection"]),
            retrieval_pb2_grpc.RetrievalServiceStub(channels["retrieval"]),
            conversations_pb2_grpc.ConversationServiceStub(channels["retrieval"]),
            recall_pb2_grpc.RecallServiceStub(channels["retrieval"]),
            recorder_pb2_grpc.RecorderServiceStub(channels["audit"]),
            audit_pb2_grpc.AuditServiceStub(channels["audit"]),
            keys_pb2_grpc.KeyServiceStub(channels["audit"]),
            key_lookup_pb2_grpc.KeyLookupServiceStub(channels["audit"]),
            channels,
        )


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Run calls at once. When one fails, or the caller leaves, the others are cancelled."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
