"""Builds the audit service from the settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from selfrag.audit.api_keys import ApiKeysServicer
from selfrag.audit.log import Log
from selfrag.audit.recorder import RecorderServicer
from selfrag.audit.retention import keep_applying_retention
from selfrag.audit.reviewers import ReviewersServicer
from selfrag.errors import AlreadyExistsError
from selfrag.runtime.database import Database, open_database
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings

MIGRATIONS = Path(__file__).parent / "migrations"


class AuditServicer(RecorderServicer, ReviewersServicer, ApiKeysServicer):
    def __init__(self, log: Log, settings: Settings) -> None:
        RecorderServicer.__init__(self, log)
        ReviewersServicer.__init__(self, log, settings)

    async def warm(self) -> None:
        """It has no model to load."""


@asynccontextmanager
async def open_log(settings: Settings) -> AsyncIterator[Log]:
    key_file = KeyFile.of(settings)
    engine = await asyncio.to_thread(open_database, settings, "audit", MIGRATIONS)
    log = Log(Database(engine, "audit"), key_file)
    try:
        # Keys are created only for an empty log. Otherwise they would hide that the real ones are lost.
        if settings.audit.keys_file is None and not key_file.path.exists() and not await log.tenants():
            with suppress(AlreadyExistsError):
                key_file.create()
        key_file.keys()
        yield log
    finally:
        await log.drain()
        await asyncio.to_thread(engine.dispose)


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[AuditServicer]:
    async with AsyncExitStack() as stack:
        log = await stack.enter_async_context(open_log(settings))
        retention = asyncio.create_task(keep_applying_retention(log, settings))
        stack.callback(retention.cancel)
        if settings.kafka.brokers:
            from selfrag.audit.relay import relaying

            # The relay has its own connections, so a slow broker never holds one that an append needs.
            engine = await asyncio.to_thread(open_database, settings, "audit", MIGRATIONS)
            await stack.enter_async_context(relaying(engine, log.key_file, settings))
        yield AuditServicer(log, settings)
