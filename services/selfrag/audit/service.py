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
from selfrag.audit.store.positions import positions, signing_keys
from selfrag.errors import AlreadyExistsError, PreconditionError
from selfrag.runtime.database import open_database
from selfrag.runtime.disk import Disk
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.register import Store, open_registered
from selfrag.runtime.settings import Settings

MIGRATIONS = Path(__file__).parent / "migrations"
_WITHOUT_KEYS = (
    "restore the key file that belongs to this log, "
    "or move the audit database aside and run `selfrag accept-loss --reason TEXT`"
)


class AuditServicer(RecorderServicer, ReviewersServicer, ApiKeysServicer):
    def __init__(self, log: Log, settings: Settings) -> None:
        RecorderServicer.__init__(self, log)
        ReviewersServicer.__init__(self, log, settings)

    async def warm(self) -> None:
        """It has no model to load."""


def log_store(settings: Settings) -> Store:
    def own_key_file() -> str:
        """A supplied key file is older than the log, so it says nothing of one."""
        exists = settings.audit.keys_file is None and KeyFile.of(settings).path.exists()
        return "its key file" if exists else ""

    return Store("audit", MIGRATIONS, positions, own_key_file)


async def require_keys(log: Log, settings: Settings) -> None:
    """Raise unless the key file is the one that signed the log."""
    key_file = log.key_file
    # Keys are created only for an empty log. Otherwise they would hide that the real ones are lost.
    if settings.audit.keys_file is None and not key_file.path.exists() and not await log.tenants():
        with suppress(AlreadyExistsError):
            key_file.create()
    needed = await log.database.read(signing_keys)
    try:
        if missing := needed - key_file.keys().public.keys():
            raise PreconditionError(
                f"{key_file.path} lacks the key {min(missing)}, which signed the audit log"
            )
    except PreconditionError as error:
        raise PreconditionError(f"{error}; {_WITHOUT_KEYS}") if needed else error from None


@asynccontextmanager
async def open_log(settings: Settings) -> AsyncIterator[Log]:
    key_file = KeyFile.of(settings)
    # Only retrieval can see that the index outlived the database, and then the log was lost with it.
    async with open_registered(settings, log_store(settings), needs_others=True) as database:
        log = Log(database, key_file, Disk(settings) if settings.database_url is None else None)
        try:
            await require_keys(log, settings)
            yield log
        finally:
            await log.drain()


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
