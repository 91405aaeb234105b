"""Apache Kafka in KRaft mode, started from the jars that `make tools` installs."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.ports import free_port
from tests.support.waiting import eventually

JARS = Path(__file__).parents[2] / ".tools" / "kafka"
# These make a short-lived JVM start quickly.
_JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{JARS}/*"]


def kafka_tool(main_class, *arguments):
    """Run one of Kafka's own commands, and return its output."""
    result = subprocess.run(
        [*_JAVA, main_class, *map(str, arguments)], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Node:
    """One process, which is both a broker and a controller."""

    def __init__(self, number, folder):
        self.number, self.folder = number, folder
        self.address, self.controller = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self._process = None

    def configure(self, nodes, cluster_id, listener, properties, format_options):
        others = [listener] if listener else []
        properties = {
            "node.id": self.number,
            "process.roles": "broker,controller",
            "listeners": ",".join(
                [f"PLAINTEXT://{self.address}", f"CONTROLLER://{self.controller}", *others]
            ),
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{node.number}@{node.controller}" for node in nodes),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "default.replication.factor": len(nodes),
            "min.insync.replicas": len(nodes) // 2 + 1,
            "offsets.topic.replication.factor": len(nodes),
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2**21,
        } | properties
        self.folder.mkdir()
        config = self.folder / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        kafka_tool("kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", config, *format_options)

    def start(self):
        with (self.folder / "log").open("w") as log:
            command = [*_JAVA, "kafka.Kafka", self.folder / "server.properties"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def is_ready(self):
        log = (self.folder / "log").read_text()
        assert self._process.poll() is None, f"Kafka ended: {log[-3000:]}"
        return "Kafka Server started" in log

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()


@contextmanager
def running_kafka(count=1, *, listener="", properties=None, format_options=()):
    """Yield the nodes of a cluster. A single node may have a further `listener`."""
    if not (shutil.which("java") and JARS.is_dir()):
        reason = "Apache Kafka needs Java 17 or later, and the jars that `make tools` fetches with Maven"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with tempfile.TemporaryDirectory(prefix="selfrag-kafka-") as folder:
        nodes = [Node(number, Path(folder, str(number))) for number in range(1, count + 1)]
        cluster_id = secrets.token_hex(11)
        try:
            for node in nodes:
                node.configure(nodes, cluster_id, listener, properties or {}, format_options)
            for node in nodes:
                node.start()
            for node in nodes:
                eventually(node.is_ready)
            yield nodes
        finally:
            for node in nodes:
                node.kill()
