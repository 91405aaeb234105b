"""Every service in its own process, with PostgreSQL, a broker, a receiver of spans and Prometheus."""

import json
import math
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import grpc
import httpx2
import psycopg
import pytest
import yaml

from selfrag import SelfRagError
from selfrag.app import SERVICES
from selfrag.v1.documents_pb2 import DocumentInput, File
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub
from selfrag.v1.question_pb2 import Turn
from tests.runtime.telemetry.watching import INFRA, fetch, program, prometheus, receiving, scrape, total
from tests.support.cluster import ANSWER, DOCS, QUESTION, Cluster, eventually
from tests.support.ports import free_port

COMMAND = [sys.executable, "-m", "tests.runtime.telemetry.command"]
NAMES = (*SERVICES, "finetune")
pytestmark = pytest.mark.slow

TEXT, SECRET = "zanzibarmarker", "sesamemarker"
ROOT_KEY = SECRET * 3
SIGNED = {"authorization": f"Bearer {ROOT_KEY}"}


@pytest.fixture(scope="module")
def watched(tmp_path_factory, postgres_server, kafka_broker):
    folder, topic = tmp_path_factory.mktemp("watched"), kafka_broker.topic()
    topic.create()
    database = f"watched_{secrets.token_hex(8)}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database}")
    metrics, http = {name: f"127.0.0.1:{free_port()}" for name in NAMES}, f"127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        receiver = stack.enter_context(receiving())
        api = stack.enter_context(prometheus(folder, metrics))
        variables = topic.variables() | {
            "SELFRAG_TELEMETRY__OTLP_ENDPOINT": receiver.url,
            "SELFRAG_TELEMETRY__LOG_FORMAT": "json",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "SELFRAG_AUTH__ENABLED": "true",
            "SELFRAG_AUTH__ROOT_KEY": ROOT_KEY,
            "SELFRAG_TOKEN": ROOT_KEY,
            "SELFRAG_CONSOLE__ENABLED": "true",
            "SELFRAG_CONSOLE__LISTEN": http,
            "SELFRAG_GENERATION__API_KEY": f"{SECRET}-of-the-generator",
            "SELFRAG_FINETUNE__NAME_MODEL": "none",
            "SELFRAG_FINETUNE__CONSUMER_GROUP": topic.name,
        }
        url = f"{postgres_server}/{database}"
        cluster = stack.enter_context(Cluster(folder, url, command=COMMAND, **variables))
        cluster.layout["finetune"], cluster.ports["finetune"] = ["finetune"], cluster.ports["gateway"]
        for name in NAMES:
            cluster.variables["SELFRAG_TELEMETRY__METRICS_LISTEN"] = metrics[name]
            cluster.start(name, wait=False)
        for name in NAMES:
            cluster.wait_for(name, "Serving")
        client = stack.enter_context(cluster.client()).with_token(ROOT_KEY)
        client.upsert(DocumentInput(id=doc.id, text=doc.text) for doc in DOCS)
        yield SimpleNamespace(
            cluster=cluster, client=client, receiver=receiver, api=api, metrics=metrics, url=f"http://{http}"
        )


def traced(watched, question=QUESTION, **headers):
    """Ask within a new trace. Return its id, and the answer or the status."""
    trace_id = secrets.token_hex(16)
    metadata = {"traceparent": f"00-{trace_id}-{'cd' * 8}-01", **SIGNED, **headers}
    with grpc.insecure_channel(watched.cluster.address) as channel:
        try:
            ask = GatewayServiceStub(channel).Answer
            return trace_id, ask(AnswerRequest(question=question), metadata=tuple(metadata.items()))
        except grpc.RpcError as error:
            return trace_id, error.code().name


def chat(watched, question, **headers):
    body = {"model": "default", "messages": [{"role": "user", "content": question}]}
    url = f"{watched.url}/v1/chat/completions"
    return httpx2.post(url, json=body, headers=SIGNED | headers, timeout=120, trust_env=False)


def logged(watched, name):
    return [json.loads(line) for line in watched.cluster.log(name).splitlines()]


def test_one_trace_crosses_every_service_and_kafka_and_is_the_audit_logs(watched):
    trace_id, answer = traced(watched)
    assert answer.text == ANSWER

    def whole():
        spans = watched.receiver.trace(trace_id)
        known = {span.id for span in spans} | {"cd" * 8}
        everywhere = {span.service for span in spans} == {f"selfrag-{name}" for name in NAMES}
        return everywhere and all(span.parent_id in known for span in spans) and spans

    spans = eventually(whole)
    [root] = [span for span in spans if span.parent_id == "cd" * 8]
    assert (root.name, root.failed) == ("selfrag.v1.GatewayService/Answer", False)
    assert root.attributes == {
        "rpc.system.name": "grpc",
        "rpc.method": root.name,
        "rpc.status_code": "OK",
        "selfrag.request_id": answer.request_id,
        "selfrag.outcome": "supported",
    }
    consumer = [span for span in spans if span.service == "selfrag-finetune"]
    [consumed] = [span for span in consumer if span.parent_id == root.id]
    assert consumed.attributes["messaging.system"] == "kafka"

    def calls():
        return {s.id: s.name for s in watched.receiver.trace(trace_id) if s.parent_id == consumed.id}

    eventually(lambda: "selfrag.v1.AuditService/GetRequest" in calls().values())
    # The consumer's own calls are recorded too, so their results come back to it in this trace.
    assert {span.parent_id for span in consumer} <= {root.id, *calls()}
    events = [logged.event for logged in watched.client.audit.get_request(answer.request_id).events]
    assert {event.scope.trace_id for event in events if not event.HasField("read")} == {trace_id}
    [line] = [entry for entry in logged(watched, "gateway") if entry.get("span_id") == root.id]
    assert (line["trace_id"], line["method"], line["status"]) == (trace_id, root.name, "OK")


def test_a_trace_goes_through_the_http_door_and_through_a_stream(watched):
    trace_id = secrets.token_hex(16)
    assert chat(watched, QUESTION, traceparent=f"00-{trace_id}-{'cd' * 8}-01").is_success
    wanted = {"POST /v1/chat/completions", "selfrag.v1.RecorderService/Append"}
    eventually(lambda: wanted <= {span.name for span in watched.receiver.trace(trace_id)})

    assert list(watched.client.audit.export(omit_text=True))
    spans = watched.receiver.spans
    eventually(lambda: sum(span.name.endswith("/Export") for span in spans) == 2)
    exports = {span.service: span for span in spans if span.name.endswith("/Export")}
    assert exports["selfrag-audit"].parent_id == exports["selfrag-gateway"].id


def test_every_query_of_the_dashboard_and_the_alerts_returns_data(watched):
    panels = json.loads((INFRA / "grafana" / "dashboard.json").read_text())["panels"]
    [group] = yaml.safe_load((INFRA / "alerts.yaml").read_text())["groups"]
    queries = {target["expr"].replace("$__rate_interval", "5m") for p in panels for target in p["targets"]}
    # Without its threshold, a rule has a value even while all is well.
    queries |= {re.fullmatch(r"(?s)(.+) [<>] [\d.]+", rule["expr"])[1] for rule in group["rules"]}
    client = watched.client

    def values(query):
        return [float(series["value"][1]) for series in watched.api("query", query=query)["result"]]

    def all_answered():
        client.answer(QUESTION, history=[Turn(role="user", text="Which bank is this?")])
        client.scoped(tenant="empty").answer(QUESTION)
        fetch(watched.url)
        statuses = [traced(watched, f"please {word}")[1] for word in ("crash", "overload")]
        assert statuses == ["INTERNAL", "RESOURCE_EXHAUSTED"]
        queries.difference_update([query for query in queries if any(map(math.isfinite, values(query)))])
        return not queries

    eventually(lambda: values("sum(up)") == [len(NAMES)])
    with suppress(AssertionError):
        eventually(all_answered)
    assert queries == set()
    [evaluated] = watched.api("rules")["groups"]
    assert {rule["health"] for rule in evaluated["rules"]} == {"ok"}
    for address in watched.metrics.values():
        subprocess.run(
            [program("promtool"), "check", "metrics"], input=scrape(address), text=True, check=True
        )


def test_no_text_or_secret_reaches_a_log_a_span_or_a_metric(watched):
    names = {"end_user": TEXT, "subject": TEXT, "groups": [TEXT], "labels": {TEXT: TEXT}}
    client = watched.client.scoped(**names)
    client.upsert([DocumentInput(id=TEXT, text=f"{TEXT} is here."), broken_file()])
    answer = client.answer(f"{QUESTION} {TEXT}", history=[Turn(role="user", text=TEXT)])
    assert answer.text == ANSWER
    client.send_feedback(answer.request_id, helpful=False, comment=TEXT)
    client.verify(TEXT, evidence=[TEXT])
    client.search(TEXT)
    client.conversations.tell(client.conversations.create().id, TEXT)
    for refused in (
        lambda: client.answer(f"please refuse {TEXT}"),
        lambda: client.get_document(f"{TEXT}-missing"),
        lambda: client.get_answer(TEXT),
        lambda: client.answer(QUESTION, policy=TEXT),
        lambda: client.scoped(tenant=f"{TEXT}!").answer(QUESTION),
        lambda: client.with_token(f"{SECRET}-unknown").answer(QUESTION),
    ):
        with pytest.raises(SelfRagError):
            refused()
    with grpc.insecure_channel(watched.cluster.address) as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary(f"/selfrag.v1.GatewayService/{TEXT}")(b"")
    fetch(f"{watched.url}/{TEXT}?subject={TEXT}", headers={"cookie": f"a={SECRET}"})
    assert fetch(f"{watched.url}/v1/models/{TEXT}", headers=SIGNED).status_code == 404
    assert chat(watched, TEXT, authorization=f"Bearer {SECRET}-unknown").status_code == 401
    assert chat(watched, f"please crash {TEXT}").status_code == 500

    # PostgreSQL's own message quotes the row that it refuses.
    url = watched.cluster.variables["SELFRAG_DATABASE_URL"]
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("ALTER TABLE documents ADD CONSTRAINT nothing CHECK (false) NOT VALID")
        with pytest.raises(SelfRagError, match="IntegrityError"):
            client.upsert([DocumentInput(id=f"{TEXT}-2", text=TEXT)])
        database.execute("ALTER TABLE documents DROP CONSTRAINT nothing")
    trace_id, status = traced(watched, f"please crash {TEXT}", tracestate=f"a={TEXT}", baggage=f"a={TEXT}")
    assert status == "INTERNAL"

    later, _ = traced(watched)
    eventually(lambda: len({span.service for span in watched.receiver.trace(later)}) == len(NAMES))
    assert any(span.failed for span in watched.receiver.trace(trace_id))
    faults = [line for name in NAMES for line in logged(watched, name) if "exception" in line]
    assert any(line.get("trace_id") == trace_id and line["exception"].endswith("KeyError") for line in faults)
    assert any("psycopg.errors.CheckViolation" in line["exception"] for line in faults)
    refusals = {"selfrag_public": "true", "rpc_status_code": "UNAUTHENTICATED"}
    assert total(scrape(watched.metrics["gateway"]), "rpc_server_call_duration_seconds_count", **refusals)
    password = psycopg.conninfo.conninfo_to_dict(url)["password"]
    seen = {"spans": watched.receiver.received.decode("latin-1")}
    seen |= {name: watched.cluster.log(name) + scrape(watched.metrics[name]) for name in NAMES}
    assert [
        (name, marker) for name in seen for marker in (TEXT, SECRET, password) if marker in seen[name]
    ] == []


def broken_file():
    return DocumentInput(id=f"{TEXT}.pdf", file=File(name=f"{TEXT}.pdf", data=f"%PDF-1.7 {TEXT}".encode()))
