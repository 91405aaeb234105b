import logging
import struct

import pytest

from selfrag.audit.publisher import Publisher
from selfrag.client.topic_proof import verify_topic
from selfrag.errors import InvalidInputError, UnavailableError
from selfrag.record.signatures import from_pem
from selfrag.runtime.kafka import client_options
from selfrag.runtime.settings import KafkaSettings, Settings, load_settings
from tests.audit.conftest import deploy
from tests.support.kafka import PRODUCE, eventually
from tests.support.kafka_front import KEY_PASSWORD, PASSWORD, secured_broker
from tests.support.relays import as_json

CREATE_TOPICS, INIT_PRODUCER_ID = 19, 22


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("certificates")) as running:
        yield running


def test_the_relay_and_the_verifier_work_over_mutual_tls_with_a_login(front, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    with deploy(tmp_path, kafka=front.options(retention_days=30)) as deployment:
        receipt = deployment.ask().receipt
        eventually(lambda: deployment.audit.status().published_sequence == receipt.sequence)
        keys = from_pem(deployment.audit.status().public_keys)
    assert verify_topic(KafkaSettings(**front.options()), "default", keys, [as_json(receipt)]).receipts == 1
    for secret in (PASSWORD, KEY_PASSWORD):
        assert secret not in caplog.text + repr(deployment.settings)

    sent = dict(front.requests)
    assert b"retention.ms\x0b2592000000" in sent[CREATE_TOPICS]
    assert b"cleanup.policy\x07delete" in sent[CREATE_TOPICS]
    assert INIT_PRODUCER_ID in sent
    # After the client id come no tags, no transactional id, and acks.
    assert b"selfrag\0\0" + struct.pack(">h", -1) in sent[PRODUCE]


def test_a_wrong_password_is_named_and_not_shown(front):
    with pytest.raises(UnavailableError, match="SaslAuthenticationFailed") as raised:
        Publisher(Settings(kafka=front.options(sasl_password="wrong-secret", timeout_seconds=3))).connect()
    assert "wrong-secret" not in str(raised.value)


def test_a_broker_with_an_unknown_certificate_is_refused(front):
    options = front.options(tls_ca_file=front.folder / "client.pem", timeout_seconds=3)
    with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        Publisher(Settings(kafka=options)).connect()


@pytest.mark.parametrize(
    "change",
    [{"tls_ca_file": "absent.pem"}, {"tls_key_password": "wrong-secret"}, {"tls_key_password": None}],
)
def test_a_certificate_that_cannot_be_loaded_fails_the_start(front, tmp_path, change):
    with (
        pytest.raises(InvalidInputError, match="cannot load SELFRAG_KAFKA__TLS_"),
        deploy(tmp_path, kafka=front.options(**change)),
    ):
        pass


def test_scram_is_passed_to_the_client():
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
