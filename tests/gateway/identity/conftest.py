"""One gateway that asks for keys, with real documents and audit and scripted models."""

import secrets
from types import SimpleNamespace

import pytest

from selfrag import Client
from tests.gateway.identity.callers import AUTH, ROOT, frontends_at
from tests.retrieval.harness import WordEmbedder
from tests.support.scripted import Script, gateway_with_documents


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    script, folder = Script(), tmp_path_factory.mktemp("identity")
    with (
        gateway_with_documents(script, folder, WordEmbedder(window=400), auth=AUTH) as gateway,
        frontends_at(gateway) as url,
        Client(gateway, token=ROOT, timeout=60) as root,
    ):
        yield SimpleNamespace(script=script, folder=folder, gateway=gateway, url=url, root=root)


@pytest.fixture
def root(deployment):
    """The operator, in a new tenant."""
    return deployment.root.scoped(tenant=f"t{secrets.token_hex(4)}")
