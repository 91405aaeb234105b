"""Reads the topic, and puts what was read in order without its repeats."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetSpec, TopicPartition, errors

from selfrag.errors import NotFoundError, UnavailableError
from selfrag.record.kafka_format import CHECKPOINT, Delivery
from selfrag.runtime.kafka import connect, explained
from selfrag.runtime.settings import KafkaSettings

_POLL_MILLISECONDS = 200


@contextmanager
def open_consumer(settings: KafkaSettings, **options: Any) -> Iterator[Any]:
    """Yield a KafkaConsumer that starts at the oldest message and commits nothing by itself."""
    defaults = {
        "auto_offset_reset": "earliest",
        "enable_auto_commit": False,
        "allow_auto_create_topics": False,
    }
    with explained(settings):
        consumer = connect(KafkaConsumer, settings, **defaults | options)
        try:
            yield consumer
        finally:
            consumer.close(autocommit=False)


def group_lag(settings: KafkaSettings, group: str) -> int:
    """How many messages the group has yet to commit. The broker knows, even when no member is at work."""
    with closing(connect(KafkaAdminClient, settings)) as admin:
        partitions = _partitions(admin, settings)
        committed = admin.list_group_offsets({group: partitions})[group]
        starts, ends = (
            admin.list_partition_offsets(dict.fromkeys(partitions, edge))
            for edge in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
    done = {
        partition: max(starts[partition].offset, committed.get(partition, starts[partition]).offset)
        for partition in partitions
    }
    return sum(max(0, ends[partition].offset - done[partition]) for partition in partitions)


def _partitions(admin: Any, settings: KafkaSettings) -> list[Any]:
    [found] = admin.describe_topics([settings.topic])
    if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
        raise NotFoundError(f"there is no topic {settings.topic} at {settings.brokers}")
    if found["error_code"]:
        raise errors.for_code(found["error_code"])
    return [TopicPartition(settings.topic, partition["partition_index"]) for partition in found["partitions"]]


class Scan:
    """Reads every partition from its start, with a consumer that is in no group."""

    def __init__(self, consumer: Any, settings: KafkaSettings) -> None:
        self._consumer = consumer
        self._timeout = settings.timeout_seconds
        # The consumer's own lookup has no time limit.
        with closing(connect(KafkaAdminClient, settings)) as admin:
            partitions = _partitions(admin, settings)
        consumer.assign(partitions)
        self._positions: dict[Any, int] = consumer.beginning_offsets(partitions)
        for partition, offset in self._positions.items():
            consumer.seek(partition, offset)
        self.expired = {partition.partition for partition, offset in self._positions.items() if offset > 0}
        """The partitions whose oldest messages the broker has deleted."""

    def to_end(self) -> Iterator[Any]:
        """Yield ConsumerRecords up to the end as it is now, and perhaps beyond. A second call carries on."""
        ends = self._consumer.end_offsets(list(self._positions))
        deadline = time.monotonic() + self._timeout
        while behind := [partition for partition, end in ends.items() if self._positions[partition] < end]:
            for messages in self._consumer.poll(_POLL_MILLISECONDS).values():
                yield from messages
            for partition in behind:
                position = self._consumer.position(partition, _POLL_MILLISECONDS) or 0
                if position > self._positions[partition]:
                    self._positions[partition], deadline = position, time.monotonic() + self._timeout
            if time.monotonic() > deadline:
                raise errors.KafkaTimeoutError(f"partition {behind[0].partition} sent nothing before its end")


class Spool:
    """Deliveries by tenant and sequence, in a temporary SQLite file that no other process can open.

    Copies of an event can differ in good faith, in how much of it they show. Each such form is kept.
    """

    def __init__(self) -> None:
        self._file = sqlite3.connect("")
        self._file.execute("PRAGMA journal_mode=OFF")
        self._file.execute(
            "CREATE TABLE spool (tenant, sequence, checkpoint, form, delivery,"
            " PRIMARY KEY (tenant, sequence, checkpoint, form))"
        )

    def close(self) -> None:
        self._file.close()

    def add(self, delivery: Delivery) -> bool:
        """Return whether it is the first copy."""
        place = delivery.tenant, delivery.sequence, delivery.kind == CHECKPOINT
        stored = json.dumps(vars(delivery))
        form = hashlib.sha256(stored.encode()).digest()
        try:
            known = self._file.execute(
                "SELECT 1 FROM spool WHERE (tenant, sequence, checkpoint) = (?, ?, ?)", place
            ).fetchone()
            self._file.execute("INSERT OR IGNORE INTO spool VALUES (?, ?, ?, ?, ?)", (*place, form, stored))
        except sqlite3.OperationalError as error:
            raise UnavailableError(f"cannot write a temporary file: {error}; TMPDIR says where") from None
        return not known

    def ordered(self, tenant: str, after: int = 0) -> Iterator[list[Delivery]]:
        """Yield the forms of each event in turn, and then those of any checkpoint that signs it."""
        rows = self._file.execute(
            "SELECT sequence, checkpoint, delivery FROM spool WHERE tenant = ? AND sequence > ?"
            " ORDER BY sequence, checkpoint",
            (tenant, after),
        )
        for _, forms in groupby(rows, key=lambda row: row[:2]):
            yield [Delivery(**json.loads(stored)) for _, _, stored in forms]
