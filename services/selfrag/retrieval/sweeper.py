"""Removes from the index what SQL no longer points to. store/claims.py says why that is safe."""

import asyncio
import logging
from contextlib import suppress

from selfrag.errors import SelfRagError
from selfrag.retrieval.index import IndexStore, MissingIndexError
from selfrag.retrieval.store import claims
from selfrag.runtime.database import Database

_INTERVAL_SECONDS = 60

logger = logging.getLogger(__name__)


class Sweeper:
    def __init__(self, database: Database, indexes: IndexStore) -> None:
        self._database = database
        self._indexes = indexes

    async def sweep(self) -> None:
        """Remove the points that are due. An outage is only logged, since searches never return them."""
        try:
            while await self._database.read(claims.any_due) and (
                due := await self._database.write(claims.take_due)
            ):
                for index_name, keys in due.items():
                    await asyncio.to_thread(self._remove, index_name, keys)
                    await self._database.write(claims.remove_swept, index_name, keys)
        except SelfRagError as error:
            logger.warning("Old points stay in the index for now: %s", error)

    async def run_until(self, stop: asyncio.Event) -> None:
        """Sweep periodically, to clean up after cancelled calls and other replicas' crashes."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _INTERVAL_SECONDS)
                return
            try:
                await self.sweep()
            except Exception:
                logger.exception("A sweep failed")

    def _remove(self, index_name: str, keys: list[str]) -> None:
        if index_name in keys:
            self._indexes.drop(index_name)
        else:
            with suppress(MissingIndexError):
                self._indexes.remove(index_name, keys)
