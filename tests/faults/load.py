"""Callers that keep asking, whatever happens to the services."""

import threading
import time

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from selfrag import SelfRagError
from selfrag.v1.trace_pb2 import OUTCOME_SUPPORTED
from tests.support.cluster import ANSWER, QUESTION, eventually
from tests.support.record import lost

CALLERS = 6


class Load:
    """Half of the callers stream. They share one client, which must reconnect by itself."""

    def __init__(self, client):
        self._client, self._stop = client, threading.Event()
        self._threads = [threading.Thread(target=self._ask, args=[n]) for n in range(CALLERS)]
        self._counts = [0] * CALLERS
        self.answers, self.segments, self.errors = [], [], []

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_error):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def wait_for_answers(self):
        """Wait until every caller has an answer to a question that it has yet to ask."""
        before = list(self._counts)
        eventually(lambda: all(now > then + 1 for now, then in zip(self._counts, before, strict=True)))

    def check_answers(self):
        assert {(answer.text, answer.outcome) for answer in self.answers + self.segments} == {
            (ANSWER, OUTCOME_SUPPORTED)
        }
        assert lost(self._client, self.answers) == []

    def _ask(self, caller):
        while not self._stop.is_set():
            try:
                self.answers.append(self._stream() if caller % 2 else self._client.answer(QUESTION))
                self._counts[caller] += 1
            except SelfRagError as error:
                self.errors.append(error)
                time.sleep(0.2)

    def _stream(self):
        for part in self._client.stream_answer(QUESTION):
            if part.HasField("segment"):
                self.segments.append(part.segment)
        return part.answer


def health(port):
    """What a probe sees: "SERVING", "NOT_SERVING", or None if nothing answers."""
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=60)
        except grpc.RpcError:
            return None
    return reply.ServingStatus.Name(reply.status)
