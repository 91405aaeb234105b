"""Runs the seven services as separate processes on PostgreSQL and Apache Kafka, for one question.

`make cluster` runs this. It ingests examples/bank, asks a question, has a reviewer correct the answer,
verifies the Kafka topic, and prints the training example that the finetune consumer made of the correction.
Everything listens on loopback and is removed at the end. The services inherit any SELFRAG_ settings, such as
the address of a Qdrant or TGI server.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from selfrag.app import SERVICES
from tests.support.cluster import Cluster
from tests.support.kafka_server import running_kafka
from tests.support.postgres import running_postgres
from tests.support.waiting import eventually

SELFRAG = str(Path(sys.executable).with_name("selfrag"))
QUESTION = "What is the daily limit for cash withdrawals?"
CORRECTION = "The daily limit for cash withdrawals is €500."
# A first start fetches and converts the models.
START_SECONDS = 3600


def start(stack: ExitStack, folder: Path) -> Cluster:
    database = stack.enter_context(running_postgres())
    [broker] = stack.enter_context(running_kafka())
    layout = {name: [name] for name in (*SERVICES, "finetune")}
    kafka = {"SELFRAG_KAFKA__BROKERS": broker.address, "SELFRAG_KAFKA__CHECKPOINT_SECONDS": "1"}
    cluster = stack.enter_context(Cluster(folder, f"{database.url}/postgres", layout, [SELFRAG], **kafka))
    cluster.variables["SELFRAG_SERVER"] = cluster.address
    for names in (SERVICES, ["finetune"]):
        cluster.start(*names, wait=False)
        for name in names:
            cluster.wait_for(name, "Serving", START_SECONDS)
            print(f"{name} is process {cluster.processes[name].pid}", flush=True)
    return cluster


def ask_review_and_verify(cluster: Cluster, folder: Path) -> None:
    def selfrag(*arguments: str, show: bool = True) -> str:
        result = subprocess.run(
            [SELFRAG, *arguments], env=os.environ | cluster.variables, capture_output=True, text=True
        )
        if show:
            print(f"\n$ selfrag {shlex.join(arguments)}\n{result.stdout}{result.stderr}", end="", flush=True)
            if result.returncode:
                sys.exit(result.returncode)
        return result.stdout

    selfrag("ingest", "examples/bank")
    selfrag("ask", QUESTION)
    with cluster.client() as client:
        request_id = client.audit.list_requests().requests[0].request_id
        selfrag("audit", "review", request_id, "correct", CORRECTION, "--reviewer", "reviewer-1")
        head = client.audit.status().head.sequence

    def is_proved() -> bool:
        proof = selfrag("audit", "verify", "--kafka", "--json", show=False)
        return bool(proof) and json.loads(proof)["last_sequence"] >= head

    eventually(is_proved)
    selfrag("audit", "verify", "--kafka")

    def examples() -> list[str]:
        selfrag("finetune", "export", "--out", str(folder / "examples.jsonl"), show=False)
        lines = (line for path in folder.glob("examples*.jsonl") for line in path.read_text().splitlines())
        return [
            json.loads(line)["output"]
            for line in lines
            if "€500.[Fully supported]" in json.loads(line)["output"]
        ]

    print(f"\nThe consumer's training example:\n{eventually(examples)[0]}")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="selfrag-cluster-") as folder, ExitStack() as stack:
        try:
            cluster = start(stack, Path(folder))
        except pytest.skip.Exception as missing:
            sys.exit(f"error: {missing}")
        ask_review_and_verify(cluster, Path(folder))


if __name__ == "__main__":
    main()
