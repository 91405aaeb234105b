"""Refuses writes before the data folder's disk is full, the least important ones first."""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from enum import Enum

from selfrag.errors import PreconditionError
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import report_gauge

HEALTH_NAME = "disk"
_MEGABYTE = 2**20
_POLL_SECONDS = 5

logger = logging.getLogger(__name__)


class Use(Enum):
    """What is refused, and the share of the reserve that it must leave free."""

    DOCUMENTS = "documents cannot be stored or indexed", 1
    # The rest is for the calls in flight, SQLite's checkpoint of 32 MB, deletion and erasure.
    RECORD = "new calls cannot be recorded", 1 / 4
    # The index's files are sparse and memory-mapped, so a page that the disk cannot hold raises SIGBUS.
    INDEX = "the index cannot be used", 1 / 32


class Disk:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.data_dir
        self.reserve = settings.disk_reserve_mb * _MEGABYTE

    def free(self) -> int:
        """Return the free bytes. The index may be on a disk of its own, and then the fuller one counts."""
        folders = [path for path in (self._folder, self._folder / "index") if path.exists()]
        folders = folders or [next(path for path in self._folder.absolute().parents if path.exists())]
        return min(shutil.disk_usage(path).free for path in folders)

    def fault(self, use: Use, size: int = 0) -> str:
        """Say why there is no room to write `size` bytes, or return ""."""
        effect, share = use.value
        free, needed = self.free(), int(share * self.reserve) + size
        if free >= needed:
            return ""
        return (
            f"the disk of the data folder is nearly full, so {effect}: {free // _MEGABYTE} MB are free "
            f"and {needed // _MEGABYTE} MB are needed; free some space, or see SELFRAG_DISK_RESERVE_MB"
        )

    def require(self, use: Use, size: int = 0) -> None:
        if fault := self.fault(use, size):
            raise PreconditionError(fault)


@asynccontextmanager
async def watching(disk: Disk, report_health: Callable[[str, bool], Awaitable[None]]) -> AsyncIterator[None]:
    """Report the free space in the metrics, and a lack of it in the health service and the log."""

    async def check(had_room: bool) -> bool:
        fault = disk.fault(Use.DOCUMENTS)
        if fault and had_room:
            logger.warning("Writes are refused: %s", fault)
        elif not fault and not had_room:
            logger.info("The disk has room again")
        await report_health(HEALTH_NAME, not fault)
        return not fault

    async def keep_checking(has_room: bool) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            has_room = await check(has_room)

    with report_gauge("disk.free_bytes", disk.free), report_gauge("disk.reserve_bytes", lambda: disk.reserve):
        checking = asyncio.create_task(keep_checking(await check(had_room=True)))
        try:
            yield
        finally:
            checking.cancel()
