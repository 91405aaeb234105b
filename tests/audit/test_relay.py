import json
import time
from collections import Counter
from contextlib import closing

import pytest
from kafka import KafkaConsumer

from selfrag.audit.service import MIGRATIONS
from selfrag.audit.store.outbox import Outbox
from selfrag.errors import BrokenChainError
from selfrag.record.kafka_format import decode
from selfrag.runtime.database import open_database
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings
from selfrag.v1.events_pb2 import Target
from tests.audit.conftest import deploy
from tests.support.kafka_server import kafka_tool
from tests.support.relays import events, proved, relay_log, settled
from tests.support.waiting import eventually

CONSOLE_CONSUMER = "org.apache.kafka.tools.consumer.ConsoleConsumer"
IN_TWO_YEARS = time.time() + 2 * 365 * 86_400


@pytest.fixture
def relayed(tmp_path, topic):
    with deploy(tmp_path, kafka=topic.options()) as deployment:
        yield deployment


def test_a_plain_consumer_reads_cloudevents_whose_data_is_the_export(relayed, topic):
    answer = relayed.ask()
    count = len(settled(relayed, topic))
    exported = [json.loads(line) for line in relayed.audit.export(omit_text=True)]
    options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 120_000}
    with closing(KafkaConsumer(topic.name, bootstrap_servers=topic.brokers, **options)) as consumer:
        assert len(consumer.partitions_for_topic(topic.name)) == 3
        messages = [next(consumer) for _ in range(count)]

    own = [message for message in messages if message.key == answer.request_id.encode()]
    envelopes = [json.loads(message.value) for message in own]
    assert [envelope["data"] for envelope in envelopes] == exported[: answer.receipt.sequence]
    body = exported[0]["body"]
    traceparent = f"00-{body['scope']['trace_id']}-0000000000000001-01"
    assert envelopes[0] == {
        "specversion": "1.0",
        "id": "default/1",
        "source": "/selfrag/audit",
        "type": "selfrag.audit.v1.request",
        "time": body["time"],
        "subject": answer.request_id,
        "tenant": "default",
        "traceparent": traceparent,
        "datacontenttype": "application/json",
        "data": exported[0],
    }
    assert dict(own[0].headers) == {
        "content-type": b"application/cloudevents+json; charset=UTF-8",
        "traceparent": traceparent.encode(),
    }
    kinds = {envelope["type"].removeprefix("selfrag.audit.v1.") for envelope in envelopes}
    assert kinds == {"request", "step", "decision", "result"}
    assert decode(own[-1].value).event().result.answer.outcome == answer.outcome
    assert (
        decode(next(message.value for message in messages if message.key == b"default")).kind == "checkpoint"
    )


def test_kafkas_own_console_consumer_reads_the_stream(relayed, topic):
    answer = relayed.ask()
    envelopes = settled(relayed, topic)
    place = "--bootstrap-server", topic.brokers, "--topic", topic.name
    printed = kafka_tool(CONSOLE_CONSUMER, *place, "--from-beginning", "--max-messages", len(envelopes))
    read = [json.loads(line) for line in printed.splitlines()]
    assert events(read) == events(envelopes)
    assert events(read)[0]["subject"] == answer.request_id


@pytest.mark.parametrize("include_text", [False, True])
def test_text_stays_off_the_topic_unless_a_setting_puts_it_there(tmp_path, topic, include_text):
    with deploy(tmp_path, kafka=topic.options(include_text=include_text)) as deployment:
        deployment.ask("What is Zoë's limit?", end_user="zoe@example.com", subject="account-77")
        settled(deployment, topic)
        assert bool(proved(deployment, topic).texts) == include_text
    sent = b"".join(message.key + message.value for message in topic.messages()).decode()
    for words in ("Zoë", "zoe@example.com", "account-77", "It is 500", "policy.md", '"salt"'):
        assert (words in sent) == include_text, words


def test_an_erasure_event_tells_consumers_what_to_delete(relayed, topic):
    answer = relayed.ask(end_user="zoe")
    erased = relayed.audit.erase(Target(end_user="zoe"))
    last = events(settled(relayed, topic))[-1]
    assert last["type"] == "selfrag.audit.v1.erasure"
    assert last["data"]["body"]["erasure"]["request_ids"] == [answer.request_id]
    assert proved(relayed, topic, [answer.receipt, erased.receipt]).receipts == 2


def test_a_tenant_with_a_broken_head_holds_up_no_other(tmp_path, topic, caplog):
    with deploy(tmp_path) as before:
        before.ask(tenant="a")
        before.sql("UPDATE audit_chains SET head = 'nonsense'")
    with deploy(tmp_path, kafka=topic.options()) as deployment:
        for tenant in ("b", "c"):
            answer = deployment.ask(tenant=tenant)
            settled(deployment, topic, tenant)
            assert proved(deployment, topic, [answer.receipt], tenant).tenant == tenant
    [line] = relay_log(caplog)
    assert "cannot publish for the tenant a" in line


def test_shutdown_sends_what_is_left_and_a_restart_repeats_no_event(tmp_path, topic, monkeypatch):
    monkeypatch.setattr("selfrag.audit.relay.DRAIN_SECONDS", 120)
    monkeypatch.setattr("selfrag.audit.relay.POLL_SECONDS", 3600)
    for _ in range(2):
        with deploy(tmp_path, kafka=topic.options(checkpoint_seconds=3600)) as deployment:
            last = deployment.ask().receipt.sequence
        envelopes = topic.envelopes()
        assert [envelope["data"]["sequence"] for envelope in events(envelopes)] == list(range(1, last + 1))
        assert f"default/checkpoint/{last}" in {envelope["id"] for envelope in envelopes}


def test_a_backlog_of_many_pages_goes_out_with_its_bare_headers(tmp_path, topic, monkeypatch):
    monkeypatch.setattr("selfrag.audit.store.outbox.PAGE_SIZE", 4)
    with deploy(tmp_path) as before:
        retired = before.ask().receipt.sequence
        before.retain(IN_TWO_YEARS)
        before.ask()
    with deploy(tmp_path, kafka=topic.options()) as deployment:
        envelopes = settled(deployment, topic)
        proof = proved(deployment, topic)
    assert Counter(envelope["type"] for envelope in envelopes)["selfrag.audit.v1.header"] == retired
    assert (proof.first_sequence, proof.bodies) == (1, proof.last_sequence - retired)


@pytest.mark.parametrize(
    ("body", "fault"), [('{"time":"2020-01-01T00:00:00Z"}', "was edited"), ("{", "has lost its body")]
)
def test_an_edited_row_is_published_for_the_verifier_to_name(tmp_path, topic, body, fault):
    with deploy(tmp_path) as before:
        before.ask()
        before.sql("UPDATE audit_records SET body = :body WHERE sequence = 3", body=body)
    with deploy(tmp_path, kafka=topic.options()) as deployment:
        settled(deployment, topic)
        with pytest.raises(BrokenChainError, match=f"event 3 {fault}"):
            proved(deployment, topic)


def test_an_oversized_event_loses_its_text_and_then_its_body_but_the_topic_verifies(tmp_path, topic, caplog):
    with deploy(tmp_path, kafka=topic.options(include_text=True, max_message_bytes=2_500)) as deployment:
        for _ in range(40):
            deployment.ask("Why? " * 500, end_user="zoe")
        receipt = deployment.audit.erase(Target(end_user="zoe")).receipt
        found = events(settled(deployment, topic))
        proof = proved(deployment, topic, [receipt])
    assert "body" in found[0]["data"] and "text" not in found[0]["data"]
    assert found[-1]["type"] == "selfrag.audit.v1.erasure" and "body" not in found[-1]["data"]
    assert proof.bodies == proof.last_sequence - sum("omission" in entry for entry in found)
    assert "Event default/1 is too large for Kafka, and goes without its text" in relay_log(caplog)


def test_two_replicas_publish_each_event_once(tmp_path, topic, postgres_url):
    KeyFile(tmp_path / "keys.json").create()
    shared = {"database_url": postgres_url, "audit": {"keys_file": tmp_path / "keys.json"}}
    with deploy(tmp_path, kafka=topic.options(), **shared) as deployment, deployment.replica() as other:
        receipts = [client.answer("Why?").receipt for _ in range(10) for client in (deployment.client, other)]
        settled(deployment, topic)
        proof = proved(deployment, topic, receipts)
        eventually(lambda: deployment.audit.status().published_sequence == proof.last_sequence)
    assert (proof.receipts, proof.duplicates) == (20, 0)


def test_one_replica_holds_a_tenant_at_a_time_and_the_cursor_never_goes_back(postgres_url):
    engine = open_database(Settings(database_url=postgres_url), "audit", MIGRATIONS)
    with closing(Outbox(engine, claim_seconds=600)) as outbox:
        with outbox.claim("a") as first, outbox.claim("a") as second, outbox.claim("b") as another:
            assert (first, second, another) == (True, False, True)
        with outbox.claim("a") as again:
            assert again
        for sequence in (5, 9, 7):
            outbox.acknowledge("a", sequence)
        assert outbox.next_page(None, "a").acknowledged == 9
