"""Brokers for tests: Apache Kafka, and librdkafka's mock cluster for errors on demand."""

import ctypes
import json
import os
import secrets
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from selfrag.client.topic import Scan, open_consumer
from selfrag.errors import NotFoundError
from selfrag.runtime.kafka import connect
from selfrag.runtime.settings import KafkaSettings
from tests.support.kafka_server import running_kafka
from tests.support.waiting import eventually

PRODUCE = 0


@dataclass
class Topic:
    """A topic's name on a broker. It need not exist yet."""

    brokers: str
    name: str = field(default_factory=lambda: f"test-{secrets.token_hex(6)}")
    api_version: str | None = None

    def options(self, **more):
        """The `kafka` section of the settings."""
        place = {"brokers": self.brokers, "topic": self.name, "api_version": self.api_version}
        return place | {"checkpoint_seconds": 0.2, "partitions": 3} | more

    def variables(self, **more):
        options = self.options(**more)
        return {f"SELFRAG_KAFKA__{name.upper()}": str(value) for name, value in options.items() if value}

    @property
    def settings(self):
        return KafkaSettings(**self.options())

    def create(self, partitions=3, configs=None):
        with admin_client(self) as admin:
            wanted = {"num_partitions": partitions, "replication_factor": -1, "configs": configs or {}}
            admin.create_topics({self.name: wanted}, wait_for_metadata=True)

    def write(self, values, *, one_by_one=False):
        """Send pairs of a partition and a value. A broker expires whole batches, hence `one_by_one`."""
        options = {"batch_size": 0} if one_by_one else {}
        with closing(connect(KafkaProducer, self.settings, **options)) as producer:
            for sent in [producer.send(self.name, value, partition=number) for number, value in values]:
                sent.get(60)

    def messages(self):
        with open_consumer(self.settings, fetch_max_wait_ms=20) as consumer:
            try:
                return list(Scan(consumer, self.settings).to_end())
            except NotFoundError:
                return []

    def envelopes(self):
        return [json.loads(message.value) for message in self.messages()]

    def wait_for(self, sequence, tenant="default"):
        """Return every envelope, once the checkpoint for that event has arrived."""
        eventually(
            lambda: f"{tenant}/checkpoint/{sequence}" in {envelope["id"] for envelope in self.envelopes()}
        )
        return self.envelopes()


def admin_client(topic):
    return closing(connect(KafkaAdminClient, topic.settings))


@dataclass
class Broker:
    address: str
    stop: Callable[[], object]
    """Freeze it, with its connections open and its messages kept."""
    resume: Callable[[], object]

    def topic(self):
        return Topic(self.address)


class MockCluster:
    """It keeps about 5 MB for each partition, and takes no admin calls over the wire."""

    def __init__(self, library):
        self._library = library
        library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        errors = ctypes.create_string_buffer(512)
        self._client = ctypes.c_void_p(library.rd_kafka_new(0, None, errors, ctypes.c_size_t(len(errors))))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._client, 1))
        self.address = self._call("cluster_bootstraps").decode()
        self._call("set_controller_id", 1)

    def topic(self, *, exists=True):
        topic = Topic(self.address, api_version="2.3")
        if exists:
            self._call("topic_create", topic.name.encode(), 3, 1)
        return topic

    def stop(self):
        self._call("broker_set_down", 1)

    def resume(self):
        self._call("broker_set_up", 1)

    def refuse(self, api, *errors):
        """Answer the next requests of that API with these errors."""
        codes = (ctypes.c_int * len(errors))(*(error.errno for error in errors))
        self._call("push_request_errors_array", api, ctypes.c_size_t(len(errors)), codes)

    def accept(self, api):
        self._call("clear_request_errors", api)

    def expire(self, topic, partition, before_offset):
        low = ctypes.c_int64()
        arguments = topic.name.encode(), partition, ctypes.c_int64(before_offset), ctypes.byref(low)
        assert self._call("partition_delete_records", *arguments) == 0

    def close(self):
        self._call("cluster_destroy")
        self._library.rd_kafka_destroy(self._client)

    def _call(self, name, *arguments):
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *arguments)


@pytest.fixture(scope="session")
def kafka_broker():
    with _kafka_in_docker() if _docker_runs() else _kafka_from_jars() as broker:
        yield broker


@pytest.fixture
def topic(kafka_broker):
    return kafka_broker.topic()


@pytest.fixture
def mock_cluster():
    package = find_spec("confluent_kafka")
    library = package and next(Path(f"{Path(package.origin).parent}.libs").glob("librdkafka*"), None)
    if not library:
        reason = "librdkafka's mock cluster comes from confluent-kafka's wheel for Linux"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with closing(MockCluster(ctypes.CDLL(str(library)))) as cluster:
        yield cluster


@contextmanager
def _kafka_from_jars():
    with running_kafka() as [node]:
        yield Broker(node.address, stop=node.freeze, resume=node.resume)


@contextmanager
def _kafka_in_docker():
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer().with_kraft()
    try:
        container.start(timeout=180)
        running = container.get_wrapped_container()
        yield Broker(container.get_bootstrap_server(), stop=running.pause, resume=running.unpause)
    finally:
        container.stop()


def _docker_runs():
    import docker

    try:
        with closing(docker.from_env(timeout=10)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False
