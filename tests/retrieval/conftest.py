import pytest

from selfrag.runtime.settings import RetrievalSettings, Settings
from tests.retrieval.harness import (
    QDRANT_URL,
    SharedQdrant,
    WordEmbedder,
    collections,
    qdrant_client,
    running,
)


@pytest.fixture(autouse=bool(QDRANT_URL))
def _leave_the_server_as_it_was():
    client = qdrant_client()
    before = collections(client)
    yield
    for name in collections(client) - before:
        client.delete_collection(name)


@pytest.fixture
def embedder():
    return WordEmbedder()


@pytest.fixture
def qdrant():
    return SharedQdrant()


@pytest.fixture
def embedded(tmp_path):
    return Settings(data_dir=tmp_path, database_url=None, retrieval=RetrievalSettings())


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def cluster(request, tmp_path):
    """Settings for replicas that share a database. The `qdrant` fixture takes the URL's place."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    return Settings(data_dir=tmp_path, database_url=url, retrieval=RetrievalSettings(qdrant_url="unused"))


@pytest.fixture
async def replica(cluster, embedder, qdrant):
    async with running(cluster, embedder, qdrant) as caller:
        yield caller


@pytest.fixture(params=["sqlite+edge", pytest.param("postgresql+qdrant", marks=pytest.mark.slow)])
def stores(request, embedded):
    if request.param == "sqlite+edge":
        return embedded, None
    url = request.getfixturevalue("postgres_url")
    return Settings(database_url=url, retrieval=RetrievalSettings(qdrant_url="unused")), SharedQdrant()


@pytest.fixture
async def service(stores, embedder):
    settings, indexes = stores
    async with running(settings, embedder, indexes) as caller:
        yield caller
