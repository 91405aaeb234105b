"""Puts a call on the record. Send nothing to the caller until `commit` has succeeded."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from google.protobuf.message import Message

from selfrag.errors import (
    AlreadyExistsError,
    CancelledError,
    DeadlineError,
    SelfRagError,
    UnavailableError,
)
from selfrag.gateway.metrics import count_events
from selfrag.gateway.peers import Peers
from selfrag.record.events import SOURCE_LABEL, new_event
from selfrag.runtime.rpc import time_remaining
from selfrag.v1.events_pb2 import Event, Failure, Request, Result
from selfrag.v1.receipt_pb2 import Receipt
from selfrag.v1.recorder_pb2 import AppendRequest
from selfrag.v1.scope_pb2 import Scope

# Together about two seconds: long enough to reach another replica, or one that is restarting.
_RETRY_PAUSES = (0.05, 0.15, 0.3, 0.5, 1.0)
_FAILURE_TIMEOUT = 5.0
# A caller's timer and ours differ a little, so a cancellation this near the deadline is the deadline.
_DEADLINE_SLACK = 0.05

logger = logging.getLogger(__name__)


class CallRecord:
    """One call's events."""

    def __init__(self, peers: Peers, scope: Scope, method: str, request_id: str = "") -> None:
        self._recorder = peers.recorder
        self._scope = scope
        self._later_scope = Scope(
            collection=scope.collection, trace_id=scope.trace_id, span_id=scope.span_id, purpose=scope.purpose
        )
        self._started = time.perf_counter()
        self._committed = 0
        self._receipt = Receipt()
        self.request_id = request_id or secrets.token_hex(16)
        self.idempotency_key = ""
        self._first_event = new_event(
            scope, self.request_id, request=Request(method=method, release=_release())
        )
        self._pending = [self._first_event]

    def describe(self, **fields: Any) -> None:
        """Add to the first event, once the request is known to be within the limits."""
        request = self._first_event.request
        request.MergeFrom(Request(**fields))
        if asked := request.WhichOneof("asked"):
            getattr(request, asked).ClearField("scope")

    def erase_with(self, request_id: str) -> None:
        """Note, before the first commit, that this call repeats the words of another."""
        self._first_event.scope.labels[SOURCE_LABEL] = request_id

    def add(self, **payload: Message) -> Event:
        self._pending.append(new_event(self._later_scope, self.request_id, **payload))
        return self._pending[-1]

    def finish(self, **returned: Any) -> None:
        self.add(result=Result(seconds=time.perf_counter() - self._started, **returned))

    async def commit(self) -> Receipt:
        for pause in _RETRY_PAUSES:
            try:
                return await self._append()
            except UnavailableError:
                await asyncio.sleep(pause)
        return await self._append()

    async def fail(self, error: SelfRagError) -> None:
        """Record what is pending and the error, even though the call's own time may be up."""
        if isinstance(error, AlreadyExistsError):
            if self.idempotency_key and not self._committed:
                return  # It has sent nothing, so it becomes a retry, and is recorded as a read of the answer.
            self.idempotency_key = ""  # It belongs to the request that finished first.
        self.add(
            failure=Failure(code=error.code, message=str(error), seconds=time.perf_counter() - self._started)
        )
        try:
            await asyncio.shield(self._append(_FAILURE_TIMEOUT))
        except SelfRagError as second:
            logger.error("The failure of request %s is not on the record: %s", self.request_id, second)

    async def _append(self, seconds: float | None = None) -> Receipt:
        if self._pending:
            request = AppendRequest(
                scope=self._scope,
                events=self._pending,
                offset=self._committed,
                idempotency_key=self.idempotency_key,
            )
            self._receipt = (await self._recorder.Append(request, timeout=seconds)).receipt
            count_events(self._first_event, self._pending)
            self._committed += len(self._pending)
            self._pending = []
        return self._receipt


@asynccontextmanager
async def recorded(
    peers: Peers, scope: Scope, method: str, request_id: str = ""
) -> AsyncIterator[CallRecord]:
    """Open a call's record, and add to it whatever error or cancellation ends the call."""
    record = CallRecord(peers, scope, method, request_id)
    try:
        yield record
    except BaseException as error:
        await record.fail(_as_selfrag_error(error))
        raise


def _as_selfrag_error(error: BaseException) -> SelfRagError:
    if isinstance(error, SelfRagError):
        return error
    if isinstance(error, Exception):
        return SelfRagError(type(error).__name__)
    remaining = time_remaining()
    if remaining is not None and remaining < _DEADLINE_SLACK:
        return DeadlineError("the deadline passed")
    return CancelledError("the caller left")


@cache
def _release() -> str:
    return version("selfrag")
