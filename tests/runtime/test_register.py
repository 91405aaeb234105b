"""A store that is lost, emptied, older or another deployment's is refused."""

import itertools
import json
import os
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from selfrag import PreconditionError
from selfrag.audit.service import open_log
from selfrag.finetune.store import open_store
from selfrag.runtime import register
from selfrag.runtime.key_file import KeyFile
from selfrag.v1.documents_pb2 import DocumentInput
from tests.frontends.cli.process import failure
from tests.retrieval.harness import SharedQdrant, running
from tests.runtime.stores import ANSWER, QUESTION, Deployment
from tests.support.waiting import eventually

RELEASE = Path(__file__).parents[1] / "compatibility/releases/28cda90.tar.xz"
ACCEPT = ("accept-loss", "--reason", "The disk failed.", "--reviewer", "olga")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A data folder as it was earlier, as it is now, and another deployment's, which has got further."""
    root = tmp_path_factory.mktemp("history")
    own = Deployment(root / "now").use("The limit is 300.").use(tenant="acme")
    copy(own.folder, root / "earlier")
    own.use()
    with Deployment(root / "other").running() as client:
        for number in range(4):
            client.upsert([DocumentInput(id="policy.md", text=f"Rule {number}.")])
    return root


@pytest.fixture
def used(history, tmp_path):
    copy(history / "now", tmp_path / "data")
    return Deployment(tmp_path / "data")


def copy(source, target):
    """Keep the index's files sparse: written out, they take 180 MB."""
    subprocess.run(["cp", "-a", source, target], check=True)


def refusal(deployment):
    with pytest.raises(PreconditionError) as raised, deployment.running():
        pass
    return str(raised.value)


def assert_answers(deployment):
    with deployment.running() as client:
        assert client.answer(QUESTION).text == ANSWER


def losses(client):
    bodies = (json.loads(line).get("body", {}) for line in client.audit.export())
    return [body["loss"] for body in bodies if "loss" in body]


@pytest.mark.parametrize("name", ["audit", "documents"])
@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("deleted", "is missing"),
        ("truncated", "is missing"),
        ("emptied", "was emptied"),
        ("earlier", "is older"),
        ("other", "has none of its earlier contents"),
    ],
)
def test_a_database_that_is_not_the_known_one_is_refused_until_restored(used, history, name, damage, fault):
    path = used.folder / f"{name}.db"
    if damage == "deleted":
        path.unlink()
    elif damage == "truncated":
        path.write_bytes(b"")
    elif damage == "emptied":
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(f"DELETE FROM {'audit_records' if name == 'audit' else 'collections'}")
    else:
        shutil.copy(history / damage / path.name, path)
    expected = f"the {name} database {fault}"
    assert all(words in refusal(used) for words in (expected, "restore", "selfrag accept-loss"))
    assert expected in failure(used.command("audit", "verify"))
    [(status, detail)] = used.findings("audit")
    assert (status, expected in detail) == ("problem", True)

    shutil.copy(history / "now" / path.name, path)
    assert_answers(used)


@pytest.mark.parametrize("damage", ["deleted", "other", "before a rotation"])
def test_a_key_file_that_did_not_sign_the_log_is_refused(used, history, damage):
    path = used.folder / "keys.json"
    if damage == "before a rotation":
        KeyFile(path).rotate()
        used.use("Signed with the new key.")
    path.unlink()
    if damage != "deleted":
        shutil.copy(history / ("other" if damage == "other" else "now") / path.name, path)
    assert "restore the key file" in refusal(used)
    assert "no database is lost" in failure(used.command(*ACCEPT))

    (used.folder / "audit.db").unlink()
    assert used.command(*ACCEPT).returncode == 0
    with used.running() as client:
        assert client.search("limit")


@pytest.mark.parametrize(("name", "survivor"), [("audit", "its key file"), ("documents", "a vector index")])
def test_a_released_folder_is_adopted_unless_it_has_already_lost_a_database(tmp_path, name, survivor):
    with tarfile.open(RELEASE) as archive:
        archive.extractall(tmp_path)
    released, path = Deployment(tmp_path / "data"), tmp_path / f"data/{name}.db"
    path.rename(tmp_path / "aside")
    for _ in range(2):
        assert f"the {name} database is missing, although {survivor} exists" in refusal(released)
    (tmp_path / "aside").rename(path)
    assert "Intact" in released.command("audit", "verify").stdout
    path.unlink()
    assert f"the {name} database is missing;" in refusal(released)


def test_the_register_alone_can_be_lost_or_older(used, history):
    shutil.copy(history / "earlier/stores.db", used.folder)
    assert_answers(used)
    (used.folder / "stores.db").unlink()
    assert_answers(used)


def test_a_new_log_begins_with_the_loss_for_every_tenant(used):
    with used.running() as client:
        known = client.audit.status().head.sequence
    with open_store(used.settings) as examples:
        examples.advance("default", known)
        examples.save("default", "lost", known, None, ())
    (used.folder / "audit.db").unlink()
    assert "Recorded that the audit database is missing" in used.command(*ACCEPT).stdout

    with used.running() as client:
        [loss] = losses(client)
        assert (loss["store"], loss["known_sequence"]) == ("audit", str(known))
        assert "The disk failed." in next(iter(client.audit.export()))
        assert len(losses(client.scoped(tenant="acme"))) == 1
        assert client.answer(QUESTION).text == ANSWER
    assert "Event 1 accepts a loss" in used.command("audit", "verify").stdout
    assert [status for status, _ in used.findings("audit")] == ["ok", "warning"]
    assert "no database is lost" in failure(used.command(*ACCEPT))
    with open_store(used.settings) as examples:
        assert (examples.cursor("default"), examples.is_handled("default", "lost", 1)) == (0, False)


def test_every_database_can_be_lost_at_once(used):
    for path in used.folder.glob("*.db"):
        path.unlink()
    assert "is missing, although" in refusal(used)
    assert used.command(*ACCEPT).returncode == 0
    with used.running() as client:
        assert [loss["store"] for loss in losses(client)] == ["audit", "documents"]
    assert not any((used.folder / "index").iterdir())


def test_older_documents_are_served_once_accepted_and_reindexed(used, history):
    shutil.copy(history / "earlier/documents.db", used.folder)
    assert used.command(*ACCEPT).returncode == 0
    with used.running() as client:
        with pytest.raises(PreconditionError, match="documents reindex"):
            client.search("limit")
        client.reindex()
        assert [passage.text for passage in client.search("limit")] == ["The limit is 300."]
        assert [loss["store"] for loss in losses(client)] == ["documents"]


@pytest.mark.parametrize(
    "files", ["*.dat", "*.mmap", "vector_storage-bm25/store/page_*", "payload_*/**/*.dat", "earlier", "other"]
)
def test_an_index_that_is_zeroed_older_or_foreign_is_refused_until_reindexed(used, history, files):
    index = used.folder / "index"
    if (history / files).exists():
        shutil.rmtree(index)
        copy(history / files / "index", index)
    for path in index.glob(f"*/**/{files}"):
        size = path.stat().st_size
        os.truncate(path, 0)
        os.truncate(path, size)
    with used.running() as client:
        [(status, detail)] = used.findings("documents", used.address)
        assert (status, "selfrag documents reindex" in detail) == ("problem", True)
        with pytest.raises(PreconditionError, match="documents reindex"):
            client.answer(QUESTION)
        client.reindex()
        assert client.answer(QUESTION).text == ANSWER


@pytest.mark.parametrize("name", ["audit.db", "documents.db"])
def test_a_database_that_is_deleted_in_service_takes_no_more_writes(used, name):
    with used.running() as client:
        (used.folder / name).unlink()
        with pytest.raises(PreconditionError, match=f"{name} was deleted or replaced"):
            client.answer(QUESTION)
    assert "is missing" in refusal(used)


class Crash(Exception):
    pass


async def test_a_first_start_that_fails_at_any_commit_leaves_a_folder_that_opens(tmp_path):
    async def start(settings):
        async with running(settings), open_log(settings):
            pass

    def hook(_connection):
        if next(commits) >= step:
            raise Crash

    for step in itertools.count():
        settings, commits = Deployment(tmp_path / str(step)).settings, itertools.count()
        sa.event.listen(sa.Engine, "commit", hook)
        with suppress(Crash):
            await start(settings)
        sa.event.remove(sa.Engine, "commit", hook)
        await start(settings)
        if next(commits) <= step:
            break
    assert step > 4


@pytest.fixture
def shared(postgres_url, tmp_path, monkeypatch):
    """A replica on PostgreSQL and a Qdrant server, whose key file is supplied."""
    qdrant, keys = SharedQdrant(), tmp_path / "keys.json"
    monkeypatch.setattr("selfrag.retrieval.index.qdrant.connect", lambda _settings: qdrant)
    KeyFile(keys).create()
    options = {"audit": {"keys_file": keys}, "retrieval": {"qdrant_url": "unused"}}
    stored = keys.read_bytes()
    yield Deployment(tmp_path / "unused", database_url=postgres_url, **options).use()
    assert (keys.read_bytes(), (tmp_path / "unused").exists()) == (stored, False)


def execute(deployment, statement):
    with psycopg.connect(deployment.options["database_url"]) as connection:
        connection.execute(statement)


def test_qdrant_shows_that_postgresql_was_lost_and_audit_refuses_too(shared):
    execute(shared, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    assert shared.command("migrate").returncode == 0
    expected = "the documents database is empty, although a vector index exists"
    assert expected in refusal(shared)
    assert expected in failure(shared.command("serve", "audit", "--listen", "127.0.0.1:0"))

    assert shared.command(*ACCEPT).returncode == 0
    with shared.use().running() as client:
        assert (len(losses(client)), client.answer(QUESTION).text) == (1, ANSWER)


def test_replicas_in_service_refuse_a_log_that_was_emptied_under_them(shared, monkeypatch):
    monkeypatch.setattr(register, "_REFRESH_SECONDS", 0.05)

    def refuses(client):
        try:
            client.audit.status()
        except PreconditionError as error:
            return "the audit database" in str(error)

    with shared.running() as first, shared.running() as second:
        assert first.answer(QUESTION).text == second.answer(QUESTION).text == ANSWER
        execute(shared, "TRUNCATE audit_chains, audit_records, stores")
        eventually(lambda: refuses(first) and refuses(second))
    assert "the audit database was emptied" in refusal(shared)
