"""The gateway's connections to the other services."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar, cast

from grpc.aio import Channel

from selfrag.runtime.local_channel import LocalChannel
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

T = TypeVar("T")


class Peers:
    def __init__(self, channels: Mapping[str, Channel]) -> None:
        self.generation = generation_pb2_grpc.GenerationServiceStub(channels["generation"])
        self.critique = critique_pb2_grpc.CritiqueServiceStub(channels["critique"])
        self.selection = selection_pb2_grpc.SelectionServiceStub(channels["selection"])
        self.retrieval = retrieval_pb2_grpc.RetrievalServiceStub(channels["retrieval"])
        self.documents = documents_pb2_grpc.DocumentServiceStub(channels["retrieval"])
        self.conversations = conversations_pb2_grpc.ConversationServiceStub(channels["retrieval"])
        self.recall = recall_pb2_grpc.RecallServiceStub(channels["retrieval"])
        self.audit = audit_pb2_grpc.AuditServiceStub(channels["audit"])
        self.recorder = recorder_pb2_grpc.RecorderServiceStub(channels["audit"])
        self.keys = keys_pb2_grpc.KeyServiceStub(channels["audit"])
        self.key_lookup = key_lookup_pb2_grpc.KeyLookupServiceStub(channels["audit"])


@asynccontextmanager
async def connect(
    addresses: Mapping[str, str | LocalChannel], tls: TlsSettings | None = None
) -> AsyncIterator[Peers]:
    credentials = peer_credentials(tls) if tls else None
    async with AsyncExitStack() as stack:
        channels = {
            name: await stack.enter_async_context(open_channel(name, at, credentials))
            if isinstance(at, str)
            else cast(Channel, at)
            for name, at in addresses.items()
        }
        yield Peers(channels)


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Run calls at once. When one fails, or the caller leaves, the others are cancelled."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
