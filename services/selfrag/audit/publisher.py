"""Sends messages to the topic, and returns only once the broker has acknowledged all of them."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer, errors

from selfrag.record.kafka_format import Message
from selfrag.runtime.kafka import connect, explained
from selfrag.runtime.settings import Settings

_TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError
_MAY_NOT_CREATE = (
    errors.ClusterAuthorizationFailedError,
    errors.IncompatibleBrokerVersion,
    errors.PolicyViolationError,
    errors.TopicAuthorizationFailedError,
    errors.UnsupportedVersionError,
)
_BATCH_BYTES = 128 * 1024
_LINGER_MILLISECONDS = 10

logger = logging.getLogger(__name__)


class _Producer(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """Do nothing, since we wait on each message instead.

        `close` flushes first. If that times out, it raises and leaves the producer's thread retrying.
        """


@dataclass
class _Outgoing:
    message: Message
    smaller: Iterator[Message]

    @property
    def size(self) -> int:
        message = self.message
        return len(message.key) + len(message.value) + sum(len(value) for _, value in message.headers)

    def shrink(self, refusal: Exception) -> None:
        if (message := next(self.smaller, None)) is None:
            raise refusal
        self.message = message


class Publisher:
    """Connects on demand, and starts afresh after any failure, which may have broken its sequence numbers."""

    def __init__(self, settings: Settings) -> None:
        self._settings = kafka = settings.kafka
        self._days = settings.audit.retention_days if kafka.retention_days is None else kafka.retention_days
        self._producer: Any = None
        self._warned = False

    def connect(self) -> None:
        if self._producer is not None:
            return
        timeout_ms = int(self._settings.timeout_seconds * 1000)
        with explained(self._settings):
            self._create_topic()
            self._producer = connect(
                _Producer,
                self._settings,
                acks="all",
                enable_idempotence=True,
                batch_size=min(_BATCH_BYTES, self._settings.max_message_bytes),
                linger_ms=_LINGER_MILLISECONDS,
                max_request_size=self._settings.max_message_bytes,
                max_block_ms=timeout_ms,
                request_timeout_ms=timeout_ms // 2,
                delivery_timeout_ms=timeout_ms,
                metrics_enabled=False,
            )

    def publish(self, choices: Iterable[Iterator[Message]]) -> None:
        """Send the first message of each iterator, or a later one where that is too large."""
        waiting = [_Outgoing(next(forms), forms) for forms in choices]
        while waiting:
            self.connect()
            try:
                with explained(self._settings):
                    waiting = self._attempt(waiting)
            finally:
                if waiting:
                    self.close()

    def close(self) -> None:
        """Drop whatever is not acknowledged. Another thread may call this, to end a `publish`."""
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.close(timeout=0)

    def _attempt(self, batch: list[_Outgoing]) -> list[_Outgoing]:
        """Return what must be sent again because of a message that was too large."""
        producer = self._producer
        futures = [self._send(producer, outgoing) for outgoing in batch]
        deadline = time.monotonic() + self._settings.timeout_seconds
        failures: list[tuple[_Outgoing, Exception]] = []
        for outgoing, future in zip(batch, futures, strict=True):
            try:
                future.get(timeout=max(0, deadline - time.monotonic()))
            except errors.KafkaError as error:
                failures.append((outgoing, error))
        too_large = [(outgoing, error) for outgoing, error in failures if isinstance(error, _TOO_LARGE)]
        if too_large:
            # One refusal fails every pending message with the same error. Only the largest surely caused it.
            outgoing, refusal = max(too_large, key=lambda failure: failure[0].size)
            outgoing.shrink(refusal)
        elif failures:
            raise failures[0][1]
        return [outgoing for outgoing, _ in failures]

    def _send(self, producer: Any, outgoing: _Outgoing) -> Any:
        while True:
            message = outgoing.message
            try:
                return producer.send(self._settings.topic, message.value, message.key, message.headers)
            except _TOO_LARGE as refusal:
                outgoing.shrink(refusal)

    def _create_topic(self) -> None:
        settings = self._settings
        wanted = {
            "num_partitions": settings.partitions,
            "replication_factor": settings.replication_factor or -1,
            # Compaction would keep only the last event of each request.
            "configs": {"cleanup.policy": "delete", "retention.ms": str(self._days * 86_400_000 or -1)},
        }
        with closing(connect(KafkaAdminClient, settings)) as admin:
            [found] = admin.describe_topics([settings.topic])
            if found["error_code"] != errors.UnknownTopicOrPartitionError.errno:
                return
            # Any other failure is raised, lest the broker create the topic with its own short retention.
            try:
                [result] = admin.create_topics({settings.topic: wanted}, raise_errors=False)["topics"]
                if result["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
                    raise errors.for_code(result["error_code"])(result.get("error_message"))
            except _MAY_NOT_CREATE as refusal:
                if not self._warned:
                    logger.warning(
                        "The relay may not create the topic %s (%s), so its retention is the broker's to set",
                        settings.topic,
                        type(refusal).__name__,
                    )
                self._warned = True
