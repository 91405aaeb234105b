"""Runs the commands of docs/guides/operations.md as they are printed."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from selfrag import BrokenChainError, NotFoundError, PreconditionError
from selfrag.app import SERVICES
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.events_pb2 import Target
from tests.support.cluster import ANSWER, COMMAND, PATIENCE, QDRANT_IN_MEMORY, QUESTION, ROOT, Cluster
from tests.support.record import lost

LAYOUT = {"all": SERVICES}


def follow(heading, cluster, **variables):
    """Run the first block of commands under a heading."""
    page = (ROOT / "docs/guides/operations.md").read_text()
    commands = re.search(rf"### {heading}\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    return subprocess.run(
        ["sh", "-ec", f'selfrag() {{ {shlex.join(COMMAND)} "$@"; }}\n{commands}'],
        cwd=cluster.folder,
        env=os.environ | cluster.variables | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def before_backup(cluster):
    cluster.seed()
    cluster.seed(collection="other")
    with cluster.client(end_user="zoe") as client:
        return client.answer(QUESTION)


def after_backup(cluster):
    with cluster.client() as client:
        client.upsert([DocumentInput(id="fees.md", text="A transfer costs more now.")])
        assert client.audit.erase(Target(end_user="zoe")).requests == 1
        return client.answer(QUESTION)


def check_restored(cluster, earlier, later):
    with cluster.client() as client:
        assert lost(client, [earlier]) == []
        for collection in ("default", "other"):
            answer = client.scoped(collection=collection).answer(QUESTION)
            assert (answer.text, answer.segments[0].citations[0].version) == (ANSWER, 1)
        with pytest.raises(BrokenChainError, match=r"cut off|differs from its receipt"):
            lost(client, [later])
        zoe = client.scoped(end_user="zoe")
        assert zoe.get_answer(earlier.request_id).text == ANSWER
        client.audit.erase(Target(end_user="zoe"))
        with pytest.raises(NotFoundError, match="erased"):
            zoe.get_answer(earlier.request_id)
        assert lost(client, [answer]) == []


def test_a_data_folder_is_backed_up_only_at_rest_and_restored_whole(tmp_path):
    with Cluster(tmp_path, layout=LAYOUT) as cluster:
        cluster.start()
        earlier = before_backup(cluster)
        assert follow("Back up a data folder", cluster).returncode
        assert not (tmp_path / "selfrag.tar.gz").exists()
        cluster.kill("all")  # Even what a crash leaves is a sound backup.
        succeeded(follow("Back up a data folder", cluster))
        cluster.start()
        later = after_backup(cluster)
        cluster.stop("all")
        (tmp_path / "data").rename(tmp_path / "old")
        assert "Intact" in succeeded(follow("Restore a data folder", cluster))
        cluster.start()
        check_restored(cluster, earlier, later)


def test_postgresql_is_backed_up_in_service_and_restored_beside_an_empty_qdrant(
    postgres, postgres_url, tmp_path
):
    path = f"{postgres.binaries}{os.pathsep}{os.environ['PATH']}"
    old = f"{postgres.url}/postgres"
    with Cluster(tmp_path, old, LAYOUT, SELFRAG_RETRIEVAL__QDRANT_URL=QDRANT_IN_MEMORY, PATH=path) as cluster:
        cluster.start()
        earlier = before_backup(cluster)
        succeeded(follow("Back up PostgreSQL", cluster))
        later = after_backup(cluster)
        cluster.stop("all")
        Path(cluster.variables["SELFRAG_AUDIT__KEYS_FILE"]).unlink()
        cluster.variables["SELFRAG_DATABASE_URL"] = postgres_url
        succeeded(follow("Restore PostgreSQL", cluster))
        cluster.start()
        with cluster.client() as client, pytest.raises(PreconditionError, match="reindex"):
            client.answer(QUESTION)
        printed = succeeded(follow("Rebuild the indexes", cluster, SELFRAG_SERVER=cluster.address))
        assert [line.partition(":")[0] for line in printed.splitlines()[:3]] == ["default", "other", "Intact"]
        check_restored(cluster, earlier, later)
