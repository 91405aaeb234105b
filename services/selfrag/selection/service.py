"""Serves the loop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from selfrag.algorithm.codec import decode, encode
from selfrag.algorithm.loop import select
from selfrag.algorithm.policy import Policy, Strategy
from selfrag.algorithm.steps import Step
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
    async def warm(self) -> None:
        """It has no model to load."""

    async def Select(self, request: SelectRequest, context: Context) -> SelectResponse:
        asked = decode(_Request, request)
        selection = select(asked.policy, asked.steps, multiple_choice=asked.closed, strategy=asked.strategy)
        return encode(SelectResponse, selection)


@asynccontextmanager
async def open_service(_settings: Settings) -> AsyncIterator[SelectionServicer]:
    yield SelectionServicer()
