import logging
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import pytest
from google.protobuf.json_format import MessageToJson
from kafka import errors

from selfrag import Client, UnavailableError
from selfrag.audit.publisher import Publisher
from selfrag.record.kafka_format import Message
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings
from tests.audit.conftest import deploy
from tests.frontends.cli.process import COMMAND, rows, selfrag
from tests.support.kafka import PRODUCE, Topic, admin_client
from tests.support.kafka_server import running_kafka
from tests.support.ports import free_port
from tests.support.relays import events, proved, relay_log, settled
from tests.support.scripted import Doc, Line, scripted_gateway
from tests.support.waiting import eventually

IN_TWO_YEARS = time.time() + 2 * 365 * 86_400


class Replica:
    """`selfrag serve audit`, in a process of its own."""

    def __init__(self, variables):
        self.address = f"127.0.0.1:{free_port()}"
        self._variables = variables

    def __enter__(self):
        command = [*COMMAND, "serve", "audit", "--listen", self.address]
        self._process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | self._variables
        )
        return self

    def __exit__(self, *_error):
        self._process.kill()
        self._process.communicate()

    def wait(self):
        assert any(line.startswith("Serving") for line in self._process.stderr)

    def crash(self):
        self.__exit__()
        self.__enter__().wait()


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_200_answers_reach_the_topic_through_a_broker_outage_and_sigkill(
    request, tmp_path, script, kafka_broker, topic, database
):
    script.docs = [Doc("policy.md", [Line("It is 500.")])]
    variables = topic.variables() | {"SELFRAG_DATA_DIR": str(tmp_path / "audit")}
    if database == "postgres":
        KeyFile(tmp_path / "keys.json").create()
        variables["SELFRAG_AUDIT__KEYS_FILE"] = str(tmp_path / "keys.json")
        variables["SELFRAG_DATABASE_URL"] = request.getfixturevalue("postgres_url")

    with ExitStack() as stack:
        replicas = [stack.enter_context(Replica(variables)) for _ in range(1 + (database == "postgres"))]
        for replica in replicas:
            replica.wait()
        addresses = {"audit": f"ipv4:{','.join(replica.address for replica in replicas)}"}
        gateway = stack.enter_context(scripted_gateway(script, tmp_path / "gateway", addresses=addresses))
        client = stack.enter_context(Client(gateway, timeout=120))

        def ask(_number):
            def attempt():
                with suppress(UnavailableError):
                    return client.answer("What is the limit?", explain=True)

            return eventually(attempt)

        def status():
            with suppress(UnavailableError):
                return client.audit.status()

        # The relay is connected and idle when the broker stops, so it is killed with a page in flight.
        before = ask(0).receipt.sequence
        topic.wait_for(before)
        kafka_broker.stop()
        try:
            with ThreadPoolExecutor(4) as pool:
                asked = [pool.submit(ask, number) for number in range(200)]
                for at, replica in enumerate(replicas, 1):
                    asked[70 * at].result()
                    replica.crash()
            answers = [future.result() for future in asked]
            assert eventually(status).published_sequence == before
        finally:
            kafka_broker.resume()
        eventually(lambda: eventually(status).published_sequence > before)
        replicas[0].crash()  # This time it is catching up.
        final = eventually(status)
        envelopes = topic.wait_for(final.head.sequence)

    by_request = {}
    for envelope in {envelope["id"]: envelope for envelope in events(envelopes)}.values():
        by_request.setdefault(envelope["subject"], []).append(envelope["type"].rpartition(".")[2])
    assert len({answer.request_id for answer in answers}) == 200
    for answer in answers:
        trace = [entry.WhichOneof("entry") for entry in answer.trace]
        assert trace and by_request[answer.request_id][: len(trace) + 2] == ["request", *trace, "result"]

    (tmp_path / "public.pem").write_text(final.public_keys)
    (tmp_path / "answers.json").write_text("\n".join(map(MessageToJson, answers)))
    options = "--key", tmp_path / "public.pem", "--receipt", tmp_path / "answers.json"
    nowhere = {"SELFRAG_DATA_DIR": str(tmp_path / "nowhere")}
    result = selfrag("audit", "verify", "--kafka", "--json", *options, **topic.variables(), **nowhere)
    assert result.returncode == 0, result.stderr
    [proof] = rows(result)
    assert (proof["first_sequence"], proof["receipts"]) == (1, 200)
    assert proof["bodies"] == proof["last_sequence"] >= final.head.sequence
    assert not (tmp_path / "nowhere").exists()


def test_an_outage_delays_the_stream_and_retention_and_logs_one_line(
    tmp_path, mock_cluster, caplog, monkeypatch
):
    caplog.set_level(logging.INFO)
    attempts, connect = count(), Publisher.connect
    tried_again = threading.Event()

    def counted(publisher):
        if next(attempts) == 2:
            tried_again.set()
        connect(publisher)

    monkeypatch.setattr(Publisher, "connect", counted)
    topic = mock_cluster.topic()
    mock_cluster.stop()
    with deploy(tmp_path, kafka=topic.options(timeout_seconds=1)) as deployment:
        receipt = deployment.ask().receipt
        deployment.retain(IN_TWO_YEARS)
        assert tried_again.wait(120)
        assert deployment.audit.status().published_sequence == 0
        [line] = relay_log(caplog)
        assert f"cannot use the topic {topic.name} at {topic.brokers}" in line and "ECONNREFUSED" in line

        mock_cluster.resume()
        settled(deployment, topic)
        assert proved(deployment, topic, [receipt]).bodies == receipt.sequence
        deployment.retain(IN_TWO_YEARS)
        assert events(settled(deployment, topic))[-1]["type"] == "selfrag.audit.v1.retention"
        assert "The relay is publishing again" in relay_log(caplog)


@pytest.mark.parametrize("error", [errors.NotEnoughReplicasError, errors.TopicAuthorizationFailedError])
def test_nothing_counts_as_published_until_the_broker_accepts_it(tmp_path, mock_cluster, caplog, error):
    topic = mock_cluster.topic()
    mock_cluster.refuse(PRODUCE, *[error] * 10_000)
    with deploy(tmp_path, kafka=topic.options(timeout_seconds=1)) as deployment:
        receipt = deployment.ask().receipt
        eventually(lambda: relay_log(caplog))
        assert (deployment.audit.status().published_sequence, topic.messages()) == (0, [])
        mock_cluster.accept(PRODUCE)
        settled(deployment, topic)
        assert proved(deployment, topic, [receipt]).bodies == receipt.sequence


def test_failed_connections_leave_no_threads_behind(mock_cluster):
    publisher = Publisher(Settings(kafka=mock_cluster.topic().options(timeout_seconds=1)))
    before = set(threading.enumerate())
    eventually(lambda: _connects(publisher))
    mock_cluster.stop()
    for _ in range(2):
        with pytest.raises(UnavailableError):
            publisher.publish([iter([Message(b"key", b"value", [])])])
    eventually(lambda: set(threading.enumerate()) <= before)


def test_events_that_the_broker_finds_too_large_lose_their_text_and_no_others_do(tmp_path, topic, caplog):
    topic.create(configs={"max.message.bytes": "4000"})
    with deploy(tmp_path) as before:
        receipts = [before.ask(question).receipt for question in ["Why?"] * 5 + ["Why? " * 700]]
    with deploy(tmp_path, kafka=topic.options(include_text=True)) as deployment:
        published = events(settled(deployment, topic))
        proof = proved(deployment, topic, receipts)
    assert proof.bodies == proof.last_sequence
    small = [event["data"] for event in published if event["data"]["sequence"] <= receipts[-2].sequence]
    assert all("text" in record for record in small if "commitment" in record["body"])
    large = f"Event default/{receipts[-2].sequence + 1} is too large for Kafka, and goes without its text"
    assert large in relay_log(caplog)


@pytest.mark.slow
def test_killing_a_partitions_leader_under_load_loses_nothing(tmp_path):
    with running_kafka(3) as nodes:
        topic = Topic(",".join(node.address for node in nodes))
        with deploy(tmp_path, kafka=topic.options()) as deployment, ThreadPoolExecutor(4) as pool:
            topic.wait_for(deployment.ask().receipt.sequence)
            with admin_client(topic) as admin:
                [partition, *_] = admin.describe_topics([topic.name])[0]["partitions"]
            assert len(partition["replica_nodes"]) == 3
            answers = [pool.submit(deployment.ask) for _ in range(150)]
            answers[50].result()
            nodes[partition["leader_id"] - 1].kill()
            receipts = [answer.result().receipt for answer in answers] + [deployment.ask().receipt]
            eventually(lambda: deployment.audit.status().published_sequence >= receipts[-1].sequence)
            proof = proved(deployment, topic, receipts)
    assert (proof.first_sequence, proof.receipts, proof.bodies) == (1, 151, proof.last_sequence)


def test_a_topic_that_cannot_be_created_as_asked_is_not_left_to_the_brokers_defaults(topic):
    with pytest.raises(UnavailableError, match="InvalidReplicationFactor"):
        Publisher(Settings(kafka=topic.options(replication_factor=2))).connect()


def _connects(publisher):
    with suppress(UnavailableError):
        publisher.connect()
        return True
