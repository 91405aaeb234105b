"""Curated examples are exported for the key's tenant, and only if they came from the server that is named."""

import pytest

from selfrag.finetune.store import open_store
from selfrag.runtime.settings import Settings
from selfrag.v1.events_pb2 import Review
from tests.finetune.curating import Curation
from tests.frontends.cli.process import failure, rows, selfrag
from tests.gateway.identity.callers import create, store


@pytest.fixture
def run(deployment, root, tmp_path):
    def run(*arguments, role="review"):
        variables = {"SELFRAG_SERVER": deployment.gateway, "SELFRAG_TOKEN": create(root, role).secret}
        return selfrag("finetune", *arguments, SELFRAG_DATA_DIR=str(tmp_path / "finetune"), **variables)

    return run


def test_an_export_is_of_the_keys_tenant_and_of_no_other(deployment, root, run, tmp_path):
    store(root, deployment.script, "open.md", "commonplace")
    root.audit.review(root.answer("What is the word?").request_id, Review(verdict="REVIEW_VERDICT_APPROVED"))
    assert Curation(root, tmp_path).run()
    export = ("export", "--out", tmp_path / "out.jsonl")
    [card] = rows(run(*export, "--json"))
    assert (card["tenant"], card["requests"]) == (root.scope.tenant, 1)
    assert "alone" in failure(run(*export, "--tenant", "default"))
    assert "review role" in failure(run(*export, role="ask"))


def test_a_database_that_was_not_curated_from_the_server_is_refused(root, run, tmp_path):
    assert "selfrag finetune curate" in failure(run("models", "--erased"))
    with open_store(Settings(data_dir=tmp_path / "finetune")) as curated:
        curated.save(root.scope.tenant, "fromanotherserver", 1, None, [])
    assert "selfrag finetune curate" in failure(run("export", "--out", tmp_path / "out.jsonl"))
    assert not (tmp_path / "out.jsonl").exists()
