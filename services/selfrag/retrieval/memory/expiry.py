"""Deletes idle conversations, at start-up and every hour."""

import asyncio
import logging
from contextlib import suppress

from selfrag.errors import SelfRagError
from selfrag.retrieval.memory.store import ConversationStore
from selfrag.runtime.database import Database

_INTERVAL_SECONDS = 3600

logger = logging.getLogger(__name__)


async def expire_until(stop: asyncio.Event, database: Database, store: ConversationStore) -> None:
    """Delete in small transactions, so that no turn waits long. Several replicas may run this at once."""
    while True:
        try:
            while await database.read(store.any_idle):
                await database.write(store.expire)
                await database.purge()
                if stop.is_set():
                    return
        except SelfRagError as error:
            logger.warning("Idle conversations stay in the database for now: %s", error)
        except Exception:
            logger.exception("Deleting idle conversations failed")
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _INTERVAL_SECONDS)
            return
