"""The log, as the rest of the service uses it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa

from selfrag.audit.store import recording
from selfrag.audit.store.tables import chains
from selfrag.audit.store.writer import Writer
from selfrag.record.chain import Json
from selfrag.runtime.database import Database
from selfrag.runtime.disk import Disk, Use
from selfrag.runtime.key_file import KeyFile, Keys
from selfrag.v1.receipt_pb2 import Receipt
from selfrag.v1.recorder_pb2 import AppendRequest

T = TypeVar("T")
_Waiting = tuple[AppendRequest, "asyncio.Future[Json]"]

_APPENDS_AT_ONCE = 64
# These are recorded for as long as the disk takes them.
_DELETIONS = ("DeleteDocuments", "DeleteConversation", "DeleteTurn")


class Log:
    def __init__(self, database: Database, key_file: KeyFile, disk: Disk | None = None) -> None:
        self.database = database
        self.key_file = key_file
        self._disk = disk
        self._waiting: dict[str, list[_Waiting]] = {}
        self._committers: set[asyncio.Task[None]] = set()

    async def read(self, work: Callable[[sa.Connection, Keys], T]) -> T:
        """Run on one snapshot of the log."""
        return await self.database.read(lambda connection: work(connection, self.key_file.keys()))

    async def write(self, tenant: str, work: Callable[[Writer], T]) -> tuple[T, Receipt]:
        """Run with the tenant's chain locked. What it appends is durable once this returns."""

        def locked(connection: sa.Connection) -> tuple[T, Receipt]:
            writer = Writer(connection, self.key_file.keys(), tenant)
            return work(writer), Receipt(**writer.head)

        return await self.database.write(locked)

    async def tenants(self) -> list[str]:
        return await self.database.read(
            lambda connection: list(connection.scalars(sa.select(chains.c.tenant)))
        )

    async def append(self, request: AppendRequest) -> Receipt:
        """Appends that arrive during a commit share the next one, and its flush to disk."""
        if self._disk and not request.offset and request.events[0].request.method not in _DELETIONS:
            self._disk.require(Use.RECORD)
        tenant, done = request.scope.tenant, asyncio.get_running_loop().create_future()
        if tenant not in self._waiting:
            self._waiting[tenant] = []
            committer = asyncio.create_task(self._commit_waiting(tenant))
            self._committers.add(committer)
            committer.add_done_callback(self._committers.discard)
        self._waiting[tenant].append((request, done))
        return Receipt(**await done)

    async def drain(self) -> None:
        await asyncio.gather(*self._committers)

    async def _commit_waiting(self, tenant: str) -> None:
        waiting = self._waiting[tenant]
        while waiting:
            batch, waiting[:] = waiting[:_APPENDS_AT_ONCE], waiting[_APPENDS_AT_ONCE:]
            results = await self._commit(tenant, [request for request, _ in batch])
            for (_, done), result in zip(batch, results, strict=True):
                if not done.cancelled():
                    done.set_exception(result) if isinstance(result, Exception) else done.set_result(result)
        del self._waiting[tenant]

    async def _commit(self, tenant: str, appends: list[AppendRequest]) -> list[Json | Exception]:
        try:
            results, _ = await self.write(tenant, lambda writer: recording.record(writer, appends))
        except Exception as error:
            return [error] * len(appends)
        return list(results)
