"""What each release stored, opened by today's code on its default models."""

import json
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from selfrag import Client
from selfrag.app.embedded import in_background
from selfrag.app.wiring import run
from selfrag.frontends.cli import selfrag
from selfrag.v1 import audit_pb2 as audit
from tests.compatibility.store import handbook, settings_for

pytestmark = pytest.mark.slow

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
GIFTS = "Which gifts are not acceptable?"


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name.split(".")[0])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def stored(folder):
    return json.loads((folder / "stored.json").read_text())


@pytest.fixture(scope="module")
def address(folder):
    with in_background(run(settings_for(folder))) as running:
        yield running.address


@pytest.fixture
def client(address):
    with Client(address, timeout=600, end_user="u-1") as client:
        yield client


def command(address, *arguments):
    result = CliRunner().invoke(selfrag, arguments, env={"SELFRAG_SERVER": address}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_every_answer_reads_as_it_did_and_replays_exactly(client, stored):
    assert {name: client.get_answer(name).text for name in stored["answers"]} == stored["answers"]
    replayed = {replay.request_id: replay.result for replay in client.audit.replay()}
    assert {replayed[name] for name in stored["answers"]} == {audit.REPLAY_RESULT_IDENTICAL}


def test_every_answer_can_be_explained(address, stored):
    for name in stored["answers"]:
        assert name in command(address, "audit", "show", name)


def test_the_log_goes_on_and_it_and_the_export_still_verify(client, address, folder):
    client.answer("Who approves leave?")
    (folder / "key.pem").write_text(command(address, "audit", "keys", "public"))
    command(address, "audit", "verify")
    command(address, "audit", "verify", str(folder / "export.jsonl"), "--key", str(folder / "key.pem"))


def test_a_conversation_goes_on(client, stored):
    assert len(client.conversations.get(stored["conversation"]).turns) == 2
    answer = client.answer("How many days of leave do staff get?", conversation_id=stored["conversation"])
    assert "25 days" in answer.text


def test_documents_answer_as_stored_and_ingesting_again_gives_them_structure(client):
    before = client.get_document("handbook.md")
    assert "Concert tickets" in client.answer(GIFTS).text

    client.upsert([handbook()])
    assert client.get_document("handbook.md", before.version).text == before.text
    assert "These gifts are not acceptable:\n- Cash.\n- Concert tickets." in client.answer(GIFTS).text


def test_a_collection_keeps_its_embedder_until_it_is_reindexed(client):
    [before] = client.list_collections()
    assert before.embedder.startswith("sentence-transformers/all-MiniLM-L6-v2@")
    client.reindex()
    [after] = client.list_collections()
    assert after.embedder.startswith("sentence-transformers/all-mpnet-base-v2@")
    assert client.search("leave")[0].document_id == "handbook.md"
