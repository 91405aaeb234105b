"""One gateway with real documents and audit and scripted models. Each test has a tenant of its own."""

import secrets
from types import SimpleNamespace

import pytest

from selfrag import Client
from tests.frontends.browsing import browsing, console_at
from tests.retrieval.harness import WordEmbedder
from tests.support.scripted import Script, scripted_gateway


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    script, folder = Script(), tmp_path_factory.mktemp("console")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("selfrag.retrieval.service.ModelEmbedder", lambda *_, **__: WordEmbedder(window=400))
        with scripted_gateway(script, folder, scripted=("generation", "critique")) as gateway:
            patch.undo()
            with console_at(gateway, hosts="audit.example, other.example:443") as url:
                yield SimpleNamespace(script=script, folder=folder, gateway=gateway, url=url)


@pytest.fixture
def script(deployment):
    vars(deployment.script).update(vars(Script()))
    return deployment.script


@pytest.fixture
def tenant():
    return f"t{secrets.token_hex(4)}"


@pytest.fixture
def client(deployment, tenant):
    with Client(deployment.gateway, timeout=60, tenant=tenant) as connected:
        yield connected


@pytest.fixture
def web(deployment, tenant):
    with browsing(deployment.url) as web:
        web.post("/identity", tenant=tenant)
        yield web
