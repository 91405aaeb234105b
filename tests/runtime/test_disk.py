"""A disk that fills up. Only the figure for the free space is replaced, so no disk is filled."""

import shutil
from types import SimpleNamespace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from selfrag import PreconditionError
from selfrag.retrieval.index.edge import EdgeStore
from selfrag.runtime import disk as disk_module
from selfrag.v1.documents_pb2 import CHANGE_DELETED, DocumentInput
from selfrag.v1.events_pb2 import Target
from tests.runtime.stores import ANSWER, QUESTION, Deployment
from tests.support.waiting import eventually

MB = 2**20
NEW = [DocumentInput(id="new.md", text="New words.")]


@pytest.fixture
def disk(monkeypatch, tmp_path):
    """The disk under `tmp_path`. Other tests' servers may be running, and keep the real one."""
    usage = SimpleNamespace(free=10_000 * MB)

    def disk_usage(path):
        return usage if path.is_relative_to(tmp_path) else shutil.disk_usage(path)

    monkeypatch.setattr(disk_module, "shutil", SimpleNamespace(disk_usage=disk_usage))
    monkeypatch.setattr(disk_module, "_POLL_SECONDS", 0.02)
    return usage


@pytest.fixture
def deployment(disk, tmp_path):
    return Deployment(tmp_path).use()


def health(address, name):
    with grpc.insecure_channel(address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
    return reply.ServingStatus.Name(reply.status)


def test_documents_are_refused_first_and_questions_go_on(deployment, disk):
    with deployment.running() as client:
        disk.free = 200 * MB
        for write in (lambda: client.upsert(NEW), client.reindex):
            with pytest.raises(PreconditionError, match="200 MB are free and 256 MB are needed"):
                write()
        assert client.answer(QUESTION).text == ANSWER
        disk.free = 300 * MB
        assert not client.upsert(NEW)[0].error


def test_a_batch_must_fit_above_the_reserve(deployment, disk):
    disk.free = 257 * MB
    with deployment.running() as client, pytest.raises(PreconditionError, match="nearly full"):
        client.upsert([DocumentInput(id="long.md", text="Word. " * 100_000)])


def test_a_disk_that_fills_during_a_batch_stops_it_before_the_next_points(deployment, disk, monkeypatch):
    add, writes = EdgeStore.add, []

    def add_and_fill(*arguments):
        writes.append(add(*arguments))
        disk.free = 100 * MB

    monkeypatch.setattr(EdgeStore, "add", add_and_fill)
    with deployment.running() as client:
        with pytest.raises(PreconditionError, match="nearly full"):
            client.upsert([DocumentInput(id="long.md", text="This is one sentence.\n\n" * 8_000)])
        assert (len(writes), client.answer(QUESTION).text) == (1, ANSWER)


@pytest.mark.parametrize("free", [50, 4])
def test_the_last_of_the_space_is_kept_for_deletion_and_erasure(deployment, disk, monkeypatch, free):
    with deployment.running() as client:
        zoe = client.scoped(end_user="zoe")
        zoe.answer(QUESTION)
        client.upsert(NEW)
        conversation = zoe.conversations.create()
    disk.free = free * MB
    if free < 8:
        monkeypatch.setattr(EdgeStore, "_load", lambda *_: pytest.fail("the index was opened"))
    with deployment.running() as client:
        with pytest.raises(PreconditionError, match="nearly full"):
            client.answer(QUESTION)
        with pytest.raises(PreconditionError, match="new calls cannot be recorded"):
            client.get_document("policy.md")
        client.scoped(end_user="zoe").conversations.delete(conversation.id)
        assert client.delete("new.md")[0].change == CHANGE_DELETED
        assert client.audit.erase(Target(document_id="policy.md")).document_versions == 1
        assert client.audit.erase(Target(end_user="zoe")).requests


def test_health_doctor_and_the_log_say_so_and_the_server_stays_in_service(deployment, disk, caplog):
    def statuses():
        found = (deployment.findings("disk", server) for server in (None, deployment.address))
        return [status for [(status, _)] in found]

    with deployment.running():
        assert (health(deployment.address, "disk"), statuses()) == ("SERVING", ["ok", "ok"])
        disk.free = 200 * MB
        eventually(lambda: health(deployment.address, "disk") == "NOT_SERVING")
        assert (health(deployment.address, ""), statuses()) == ("SERVING", ["problem", "problem"])
        assert caplog.text.count("Writes are refused: the disk") == 1
        disk.free = 300 * MB
        eventually(lambda: health(deployment.address, "disk") == "SERVING")
        assert statuses() == ["warning", "ok"]
