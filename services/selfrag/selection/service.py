"""Serves the loop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from selfrag.core.loop import select
from selfrag.core.policy import Policy, Strategy
from selfrag.core.steps import Step
from selfrag.runtime.codec import decode, encode
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.v1.selection_pb2 import SelectRequest, SelectResponse
from selfrag.v1.selection_pb2_grpc import SelectionServiceServicer


@dataclass(frozen=True)
class _Request:
    policy: Policy
    steps: tuple[Step, ...]
    closed: bool
    strategy: Strategy | None


class SelectionServicer(SelectionServiceServicer):
    async def Select(self, request: SelectRequest, context: Context) -> SelectResponse:
        asked = decode(_Request, request)
        selection = select(asked.policy, asked.steps, closed=asked.closed, strategy=asked.strategy)
        return encode(SelectResponse, selection)


@asynccontextmanager
async def open_service(_settings: Settings) -> AsyncIterator[SelectionServicer]:
    yield SelectionServicer()
