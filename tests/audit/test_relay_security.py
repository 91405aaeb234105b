"""The stream on a broker with mutual TLS, logins, and exactly the ACLs that the manual lists."""

import logging
import re
from pathlib import Path

import pytest
from kafka.admin import ConfigResource

from selfrag.audit.publisher import Publisher
from selfrag.client.topic_proof import verify_topic
from selfrag.errors import InvalidInputError, UnavailableError
from selfrag.record.signatures import from_pem
from selfrag.runtime.kafka import client_options
from selfrag.runtime.settings import KafkaSettings, Settings, load_settings
from tests.audit.conftest import deploy
from tests.finetune.curating import Curation
from tests.support.kafka import Topic, admin_client
from tests.support.kafka_secured import KEY_PASSWORD, PASSWORD, secured_broker
from tests.support.relays import as_json, relay_log
from tests.support.scripted import Line
from tests.support.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs/guides/kafka.md"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("certificates")) as broker:
        yield broker


@pytest.fixture
def topic(secured):
    return Topic(secured.admin_address)


def grant_documented_acls(secured, topic, without=()):
    """The consumer group has the topic's name here."""
    rows = re.findall(r"^\| (\w+) \| (Topic|Group) `(.+)` \| (.+) \|$", MANUAL.read_text(), re.MULTILINE)
    assert rows
    for user, kind, name, operations in rows:
        name = re.sub(r"^selfrag[.-]\w+", topic.name, name)
        secured.allow(user.lower(), set(re.findall(r"`(\w+)`", operations)) - set(without), kind, name)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_the_documented_acls_serve_the_relay_a_verifier_and_finetune(
    secured, topic, tmp_path, caplog, mechanism
):
    def login(user, **more):
        return secured.options(user, topic, sasl_mechanism=mechanism, **more)

    caplog.set_level(logging.DEBUG)
    grant_documented_acls(secured, topic)
    with deploy(tmp_path, kafka=login("relay", retention_days=30)) as deployment:
        deployment.script.docs[0].lines = [Line("It is 900.", support=0.05)]
        receipt = deployment.ask().receipt
        eventually(lambda: deployment.audit.status().published_sequence == receipt.sequence)
        keys = from_pem(deployment.audit.status().public_keys)
        topic.write([(0, b"not an event")])
        curation = Curation(deployment.client, tmp_path, kafka=login("finetune"))
        curation.finetune["consumer_group"] = topic.name
        assert curation.run() == {"unrepaired": 1, "dead letters": 1}
    assert verify_topic(KafkaSettings(**login("verifier")), "default", keys, [as_json(receipt)]).receipts == 1
    for secret in (PASSWORD, KEY_PASSWORD):
        assert secret not in caplog.text + repr(deployment.settings)
    with admin_client(topic) as admin:
        configs = admin.describe_configs([ConfigResource("TOPIC", topic.name)])["topic"][topic.name]
    assert (configs["retention.ms"]["value"], configs["cleanup.policy"]["value"]) == ("2592000000", "delete")


def test_a_relay_that_may_not_create_the_topic_publishes_once_it_exists(secured, topic, tmp_path, caplog):
    grant_documented_acls(secured, topic, without=["Create"])
    with deploy(tmp_path, kafka=secured.options("relay", topic)) as deployment:
        receipt = deployment.ask().receipt
        [line, *_] = eventually(lambda: relay_log(caplog))
        assert f"may not create the topic {topic.name} (TopicAuthorizationFailedError)" in line
        topic.create()
        topic.wait_for(receipt.sequence)


def test_a_login_that_may_only_read_publishes_nothing_and_says_why(secured, topic, tmp_path, caplog):
    grant_documented_acls(secured, topic)
    topic.create()
    with deploy(tmp_path, kafka=secured.options("verifier", topic, timeout_seconds=5)) as deployment:
        deployment.ask()
        assert "AuthorizationFailed" in eventually(lambda: relay_log(caplog))[0]
        assert (deployment.audit.status().published_sequence, topic.messages()) == (0, [])


def test_a_wrong_password_is_named_and_not_shown(secured, topic):
    options = secured.options("relay", topic, sasl_password="wrong-secret", timeout_seconds=5)
    with pytest.raises(UnavailableError, match="check SELFRAG_KAFKA__SASL_USERNAME") as raised:
        Publisher(Settings(kafka=options)).connect()
    assert "wrong-secret" not in str(raised.value)


def test_a_broker_with_an_unknown_certificate_is_refused(secured, topic):
    options = secured.options("relay", topic, tls_ca_file=secured.folder / "client.pem", timeout_seconds=5)
    with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        Publisher(Settings(kafka=options)).connect()


@pytest.mark.parametrize(
    "change",
    [{"tls_ca_file": "absent.pem"}, {"tls_key_password": "wrong-secret"}, {"tls_key_password": None}],
)
def test_a_certificate_that_cannot_be_loaded_fails_the_start(secured, topic, tmp_path, change):
    with (
        pytest.raises(InvalidInputError, match="cannot load SELFRAG_KAFKA__TLS_"),
        deploy(tmp_path, kafka=secured.options("relay", topic, **change)),
    ):
        pass


def test_a_login_without_tls_and_a_list_of_brokers_reach_the_client():
    login = {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "relay", "sasl_password": PASSWORD}
    options = client_options(KafkaSettings(brokers="127.0.0.1:1, [::1]:2", **login))
    assert options["bootstrap_servers"] == ["127.0.0.1:1", "[::1]:2"]
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_PLAINTEXT", "SCRAM-SHA-512")
    assert (options["sasl_plain_username"], options["sasl_plain_password"]) == ("relay", PASSWORD)


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("BROKERS", f"relay:{PASSWORD}@127.0.0.1:9092", "HOST:PORT"),
        ("BROKERS", "PLAINTEXT://127.0.0.1:9092", "HOST:PORT"),
        ("BROKERS", "127.0.0.1", "HOST:PORT"),
        ("TOPIC", "two words", "TOPIC"),
        ("SASL_PASSWORD", PASSWORD, "SASL_MECHANISM"),
        ("TLS_CA_FILE", "ca.pem", "TLS is not true"),
        ("TLS_KEY_PASSWORD", PASSWORD, "TLS_CERT_FILE"),
    ],
)
def test_settings_that_cannot_work_are_refused_without_their_values(monkeypatch, name, value, fault):
    monkeypatch.setenv(f"SELFRAG_KAFKA__{name}", value)
    with pytest.raises(InvalidInputError, match=fault) as raised:
        load_settings()
    assert PASSWORD not in str(raised.value)
