"""Publishes the log to Kafka, at least once, from a thread that no append waits for.

The cursor moves only after the broker has acknowledged, so a crash repeats a page and loses nothing.
"""

import asyncio
import json
import logging
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from selfrag.audit.publisher import Publisher
from selfrag.audit.store.outbox import Outbox
from selfrag.audit.store.reading import Record
from selfrag.errors import BrokenChainError, PreconditionError, SelfRagError
from selfrag.record import kafka_format as messages
from selfrag.record.chain import Json
from selfrag.runtime.kafka import client_options
from selfrag.runtime.key_file import KeyFile, Keys
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import report_gauge

POLL_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10.0
# With the server's own drain, this is inside Kubernetes' default grace.
DRAIN_SECONDS = 4.0

logger = logging.getLogger(__name__)


@dataclass
class _Progress:
    """A tenant's checkpoints. It is not stored, so each start sends the head again."""

    signed: int = 0
    due: float = 0.0
    goal: Json | None = None
    """The head to send once the cursor gets there. It stays put, or a busy log would outrun it."""
    faulty: bool = False


class Relay:
    def __init__(self, outbox: Outbox, key_file: KeyFile, settings: Settings) -> None:
        self._outbox = outbox
        self._key_file = key_file
        self._settings = settings.kafka
        self._publisher = Publisher(settings)
        self._tenants: defaultdict[str, _Progress] = defaultdict(_Progress)
        self._failing = False
        self._stopping = threading.Event()
        self._abandoned = False
        self._thread = threading.Thread(target=self._run, name="relay", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Send what is left and a last checkpoint, if the broker takes them soon."""
        self._stopping.set()
        self._thread.join(0 if self._failing else DRAIN_SECONDS)
        self._abandoned = True
        self._publisher.close()

    def backlog(self) -> int:
        """How many events of all tenants the broker has yet to acknowledge."""
        return sum(max(0, (last or 0) - sent) for _, last, sent in self._outbox.positions())

    def _run(self) -> None:
        pause = POLL_SECONDS
        try:
            while not self._abandoned:
                last_round = self._stopping.is_set()
                try:
                    busy = self._round(last_round)
                except Exception as error:
                    self._report(error)
                    busy, pause = False, min(2 * pause, _LONGEST_PAUSE_SECONDS)
                else:
                    pause = POLL_SECONDS
                if not busy:
                    if last_round:
                        return
                    self._stopping.wait(pause)
        finally:
            self._publisher.close()
            self._outbox.close()

    def _round(self, last_round: bool) -> bool:
        """Give each tenant a turn, and return whether any has more to send at once."""
        self._publisher.connect()
        busy = False
        for tenant, last, acknowledged in self._outbox.positions():
            progress = self._tenants[tenant]
            due = last != progress.signed and (last_round or time.monotonic() >= progress.due)
            if self._abandoned or (last == acknowledged and not due):
                continue
            try:
                busy |= self._turn(tenant, progress, due)
            except (BrokenChainError, PreconditionError) as error:
                if not progress.faulty:
                    logger.error("The relay cannot publish for the tenant %s: %s", tenant, error)
                progress.faulty = True
            else:
                progress.faulty = False
        if self._failing:
            logger.info("The relay is publishing again")
        self._failing = False
        return busy

    def _turn(self, tenant: str, progress: _Progress, due: bool) -> bool:
        keys = self._key_file.keys()
        with self._outbox.claim(tenant) as claimed:
            if not claimed:
                return False
            page = self._outbox.next_page(keys, tenant)
            acknowledged = page.acknowledged
            if page.records:
                text = self._settings.include_text
                self._publisher.publish(_forms(record, keys, text=text) for record in page.records)
                acknowledged = page.records[-1].sequence
                self._outbox.acknowledge(tenant, acknowledged)
        if due and (progress.goal is None or acknowledged >= page.head["sequence"]):
            progress.goal = page.head
        if progress.goal and acknowledged >= progress.goal["sequence"]:
            self._publisher.publish([iter([messages.encode_checkpoint(progress.goal)])])
            progress.signed, progress.goal = progress.goal["sequence"], None
            progress.due = time.monotonic() + self._settings.checkpoint_seconds
        return bool(page.records) and acknowledged < page.head["sequence"]

    def _report(self, error: Exception) -> None:
        """One line for an outage, however long it lasts."""
        if not (self._failing or self._abandoned):
            logger.warning(
                "The relay will keep trying, and events wait in the log: %s",
                str(error.orig).strip().partition("\n")[0] if isinstance(error, sa.exc.DBAPIError) else error,
                exc_info=not isinstance(error, SelfRagError | sa.exc.DBAPIError),
            )
        self._failing = True


@asynccontextmanager
async def relaying(engine: sa.Engine, key_file: KeyFile, settings: Settings) -> AsyncIterator[None]:
    """Run a relay on an engine of its own, which it disposes of."""
    client_options(settings.kafka)  # Waiting would not mend a certificate that cannot be read.
    relay = Relay(Outbox(engine, claim_seconds=4 * settings.kafka.timeout_seconds), key_file, settings)
    relay.start()
    try:
        with report_gauge("relay.backlog", relay.backlog):
            yield
    finally:
        await asyncio.to_thread(relay.stop)


def _forms(record: Record, keys: Keys, *, text: bool) -> Iterator[messages.Message]:
    """The record's message, and then ever smaller ones for a broker that refuses its size."""
    place = record.tenant, record.sequence
    try:
        body = json.loads(record.body or "{}")
        plain = messages.encode_record(*place, record.line(keys, text=False), body)
    except (AttributeError, RecursionError, TypeError, ValueError):
        # The row was edited. Its header keeps the stream moving, and verification names it.
        yield messages.encode_record(*place, record.line(keys, body=False), {})
        return
    if text and record.sealed is not None:
        yield messages.encode_record(*place, record.line(keys), body)
        logger.warning("Event %s/%d is too large for Kafka, and goes without its text", *place)
    yield plain
    logger.warning("Event %s/%d is too large for Kafka, and goes without its body", *place)
    omission = keys.sign(messages.unsigned_omission(*place))
    yield messages.encode_record(*place, record.line(keys, body=False), body, omission)
