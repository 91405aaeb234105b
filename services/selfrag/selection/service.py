"""Serves the loop."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from google.protobuf.message import Message

from selfrag.algorithm.codec import decode, encode
from selfrag.algorithm.loop import select
from selfrag.algorithm.policy import Policy, Strategy
from selfrag.algorithm.steps import Step
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.v1.selection_pb2 import SelectRequest, SelectResponse
from selfrag.v1.selection_pb2_grpc import SelectionServiceServicer

T = TypeVar("T")

_REMEMBERED_MESSAGES = 2_048


@dataclass(frozen=True)
class _Request:
    closed: bool
    strategy: Strategy | None


class SelectionServicer(SelectionServiceServicer):
    def __init__(self) -> None:
        self._decoded: dict[tuple[type, bytes], Any] = {}

    async def warm(self) -> None:
        """It has no model to load."""

    async def Select(self, request: SelectRequest, context: Context) -> SelectResponse:
        asked = decode(_Request, request)
        policy, steps = self._decode(Policy, request.policy), [self._decode(Step, s) for s in request.steps]
        selection = select(policy, steps, multiple_choice=asked.closed, strategy=asked.strategy)
        return encode(SelectResponse, selection)

    def _decode(self, kind: type[T], message: Message) -> T:
        """Each pass brings the policy and the earlier steps again. The key is a digest, to keep no text."""
        key = kind, hashlib.sha256(message.SerializeToString()).digest()
        if key not in self._decoded:
            if len(self._decoded) == _REMEMBERED_MESSAGES:
                self._decoded.clear()
            self._decoded[key] = decode(kind, message)
        return cast(T, self._decoded[key])


@asynccontextmanager
async def open_service(_settings: Settings) -> AsyncIterator[SelectionServicer]:
    yield SelectionServicer()
