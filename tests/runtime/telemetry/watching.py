"""What watches selfrag in these tests: a receiver of OTLP, a scraper and Prometheus."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc
import httpx2
import pytest
import yaml
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from prometheus_client.parser import text_string_to_metric_families

from tests.support.ports import free_port

INFRA = Path(__file__).parents[3] / "infra"


@dataclass
class Span:
    service: str
    name: str
    trace_id: str
    id: str
    parent_id: str
    failed: bool
    attributes: dict


class Receiver(otlp_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans, self.received = [], b""

    def Export(self, request, context):
        self.received += request.SerializeToString()
        for batch in request.resource_spans:
            service = _plain(batch.resource.attributes)["service.name"]
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                failed = span.status.code == Status.STATUS_CODE_ERROR
                self.spans.append(Span(service, span.name, *ids, failed, _plain(span.attributes)))
        return otlp.ExportTraceServiceResponse()

    def trace(self, trace_id):
        return [span for span in self.spans if span.trace_id == trace_id]


@contextmanager
def receiving():
    receiver, server = Receiver(), grpc.server(ThreadPoolExecutor(1))
    otlp_grpc.add_TraceServiceServicer_to_server(receiver, server)
    receiver.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield receiver
    finally:
        server.stop(0).wait()


def fetch(url, **options):
    return httpx2.get(url, timeout=60, trust_env=False, **options)


def scrape(address):
    return fetch(f"http://{address}/metrics").text


def total(page, name, **labels):
    """The sum of the samples with this name and these labels, or None if there is none."""
    samples = (sample for family in text_string_to_metric_families(page) for sample in family.samples)
    found = [
        sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(found) if found else None


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} comes with Prometheus")
    return path


@contextmanager
def prometheus(folder, addresses):
    """Run infra/prometheus.yaml at a faster pace, and yield a function that calls its API."""
    config = yaml.safe_load((INFRA / "prometheus.yaml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(INFRA / name) for name in config["rule_files"]]
    [[static]] = [job["static_configs"] for job in config["scrape_configs"]]
    static["targets"] = [addresses[target.removesuffix(":9464")] for target in static["targets"]]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    listen = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), "--config.file=prometheus.yaml", f"--web.listen-address={listen}"]
    command += ["--storage.tsdb.path=series", "--log.level=error"]

    def api(path, **parameters):
        assert process.poll() is None, "Prometheus ended"
        with suppress(httpx2.ConnectError):
            reply = fetch(f"http://{listen}/api/v1/{path}", params=parameters)
            if reply.status_code != 503:
                assert reply.is_success, reply.text
                return reply.json()["data"]
        return {"result": []}

    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield api
        finally:
            process.kill()


def _plain(attributes):
    return {
        attribute.key: getattr(attribute.value, attribute.value.WhichOneof("value"))
        for attribute in attributes
    }
