"""The Kafka consumer group. It writes before it commits offsets, so a crash can only repeat an event."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import takewhile
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer, OffsetAndMetadata
from kafka.errors import CommitFailedError, KafkaError, KafkaTimeoutError, RebalanceInProgressError

from selfrag.client.topic import open_consumer
from selfrag.finetune.curation.curator import Curator, is_poison
from selfrag.record.kafka_format import decode
from selfrag.runtime.kafka import connect
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import consuming

_POLL_MILLISECONDS = 500
_BATCH = 200
# A batch can hold a dozen repairs, each of which runs models.
_BATCH_MILLISECONDS = 30 * 60_000
_SESSION_MILLISECONDS = 10_000
_KINDS = ("result", "feedback", "review", "erasure", "retention")

logger = logging.getLogger(__name__)


def consume_topic(curator: Curator, settings: Settings, stop: threading.Event, *, follow: bool) -> None:
    """Read this member's partitions up to their end as it is now or, with `follow`, until stopped."""
    options = {
        "group_id": settings.finetune.consumer_group,
        "max_poll_interval_ms": _BATCH_MILLISECONDS,
        "session_timeout_ms": _SESSION_MILLISECONDS,
    }
    with open_consumer(settings.kafka, **options) as consumer:
        consumer.subscribe([settings.kafka.topic])
        ends: dict[Any, int] = {}
        # A member that was killed holds its partitions until its session ends.
        deadline = time.monotonic() + settings.kafka.timeout_seconds + 2 * _SESSION_MILLISECONDS / 1000
        while not stop.is_set():
            batches = consumer.poll(_POLL_MILLISECONDS, max_records=_BATCH)
            for partition, messages in batches.items():
                _handle_and_commit(
                    curator, settings, consumer, partition, takewhile(lambda _: not stop.is_set(), messages)
                )
            if follow:
                continue
            if not (assigned := consumer.assignment()):
                if time.monotonic() > deadline:
                    raise KafkaTimeoutError(
                        "it does not exist yet, or other consumers hold all its partitions"
                    )
            elif assigned - ends.keys():
                ends = consumer.end_offsets(list(assigned)) | ends
            elif all((consumer.position(part, _POLL_MILLISECONDS) or 0) >= ends[part] for part in assigned):
                return


def _handle_and_commit(
    curator: Curator, settings: Settings, consumer: Any, partition: Any, messages: Iterable[Any]
) -> None:
    offset = None
    for message in messages:
        _handle(curator, settings, message)
        offset = message.offset + 1
    if offset is not None:
        # After a rebalance the partition's new owner repeats these, which does no harm.
        with suppress(CommitFailedError, RebalanceInProgressError):
            consumer.commit({partition: OffsetAndMetadata(offset, "", -1)})


def _handle(curator: Curator, settings: Settings, message: Any) -> None:
    try:
        delivery = decode(message.value)
        if delivery.kind in _KINDS:
            with consuming(message, settings.finetune.consumer_group):
                curator.handle(delivery.tenant, delivery.sequence, delivery.event())
    except Exception as error:
        if not is_poison(error):
            raise
        logger.warning(
            "Partition %s, offset %s is a dead letter: %s",
            message.partition,
            message.offset,
            type(error).__name__,
        )
        _dead_letter(settings, message, type(error).__name__)
        curator.counts["dead letters"] += 1


def _dead_letter(settings: Settings, message: Any, cause: str) -> None:
    kafka = settings.kafka
    topic = settings.finetune.dead_letter_topic or f"{kafka.topic}.dead-letter"
    # It may exist already, or be somebody else's to create.
    with suppress(KafkaError), closing(connect(KafkaAdminClient, kafka)) as admin:
        wanted = {"num_partitions": 1, "replication_factor": kafka.replication_factor or -1}
        admin.create_topics({topic: wanted}, wait_for_metadata=True)
    origin = f"{message.topic}/{message.partition}/{message.offset}"
    headers = [*message.headers, ("selfrag-cause", cause.encode()), ("selfrag-origin", origin.encode())]
    options = {"acks": "all", "max_request_size": 2 * kafka.max_message_bytes}
    with closing(connect(KafkaProducer, kafka, **options)) as producer:
        producer.send(topic, message.value or b"", key=message.key, headers=headers).get(
            kafka.timeout_seconds
        )
