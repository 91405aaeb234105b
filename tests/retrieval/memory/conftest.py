import secrets
from functools import partial
from types import SimpleNamespace

import pytest

from selfrag import Client
from selfrag.runtime.key_file import KeyFile
from tests.retrieval.harness import SharedQdrant, WordEmbedder
from tests.retrieval.memory.harness import serving
from tests.support.scripted import Script, gateway_with_documents


@pytest.fixture
def database(request):
    """The URL, or None for SQLite in the data folder."""
    return request.getfixturevalue("postgres_url") if getattr(request, "param", "") == "postgresql" else None


@pytest.fixture
def base(database, tmp_path):
    KeyFile(tmp_path / "keys.json").create()
    return {
        "data_dir": tmp_path,
        "database_url": database,
        "retrieval": {"qdrant_url": "unused"},
        "audit": {"keys_file": tmp_path / "keys.json"},
    }


@pytest.fixture
def serve(base):
    """Starts the retrieval service, on the same stores each time."""
    return partial(serving, base, SharedQdrant())


@pytest.fixture
async def ana(serve):
    async with serve() as user:
        await user.documents.put("fees", "The transfer limit is 500 euros.")
        yield user


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    """A gateway with real documents, conversations and audit, and scripted models."""
    script, folder = Script(), tmp_path_factory.mktemp("conversations")
    with gateway_with_documents(script, folder, WordEmbedder(window=400, width=512)) as address:
        yield SimpleNamespace(script=script, address=address)


@pytest.fixture
def script(deployment):
    vars(deployment.script).update(vars(Script()))
    return deployment.script


@pytest.fixture
def client(deployment):
    with Client(deployment.address, timeout=120, tenant=f"t{secrets.token_hex(4)}", end_user="ana") as client:
        yield client
