"""Applies retention, at start-up and every hour."""

import asyncio
import logging
import time

from selfrag.audit.log import Log
from selfrag.audit.store import removal
from selfrag.audit.store.writer import Writer
from selfrag.errors import SelfRagError
from selfrag.record.events import new_event
from selfrag.runtime.settings import Settings
from selfrag.v1.scope_pb2 import Scope

_INTERVAL_SECONDS = 3600

logger = logging.getLogger(__name__)


async def apply_retention(log: Log, settings: Settings, now: float) -> None:
    """Work in small transactions, so answers are never held up for long. Replicas may overlap."""
    before = int((now - settings.audit.retention_days * 86_400) * 1e6)

    def retire(writer: Writer) -> int:
        # The table is the relay's outbox, so events that Kafka has not acknowledged must stay.
        event = new_event(Scope(tenant=writer.tenant), "")
        return removal.retire(writer, event, before, published_only=bool(settings.kafka.brokers))

    for tenant in await log.tenants():
        try:
            while (await log.write(tenant, retire))[0]:
                await log.database.purge()
        except SelfRagError as error:
            logger.warning("Retention is postponed for the tenant %s: %s", tenant, error)


async def keep_applying_retention(log: Log, settings: Settings) -> None:
    while settings.audit.retention_days:
        try:
            await apply_retention(log, settings, time.time())
        except Exception:
            logger.exception("Retention failed")
        await asyncio.sleep(_INTERVAL_SECONDS)
