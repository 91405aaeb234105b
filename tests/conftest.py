import os
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from selfrag import Client
from selfrag.app.embedded import in_background
from selfrag.app.wiring import run
from selfrag.runtime.settings import Settings
from selfrag.v1.documents_pb2 import DocumentInput, File

pytest_plugins = ["tests.support.kafka", "tests.support.postgres", "tests.support.scripted"]

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

EXAMPLES = Path(__file__).parents[1] / "examples"
SLOW_FIXTURES = {"kafka_broker", "mock_cluster", "postgres_server", "secured"}
SLOW_FOLDERS = {"browser", "deploy", "faults"}


def pytest_collection_modifyitems(items):
    for item in items:
        # Some tests ask for PostgreSQL by a parameter, and get its fixture only when they run.
        parameters = map(str, item.callspec.params.values()) if hasattr(item, "callspec") else ()
        on_postgres = not {"postgres", "postgresql"}.isdisjoint(parameters)
        if on_postgres or SLOW_FIXTURES & set(item.fixturenames) or item.path.parent.name in SLOW_FOLDERS:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test sees the developer's settings or data. The model cache is shared, since it is slow to fill."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("SELFRAG_") and name != "SELFRAG_MODELS__CACHE_DIR":
                patch.delenv(name)
        patch.setenv("SELFRAG_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        patch.setenv("SELFRAG_AUDIT__REVIEW_SAMPLE", "0")  # Or any answer might join the queue by chance.
        yield


@pytest.fixture(scope="session")
def real_data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("real")


@pytest.fixture(scope="session")
def real_server(real_data_dir):
    """The address of the whole product on its default models, with examples/bank ingested.

    Tests share it in any order, so one that stores documents takes a tenant of its own.
    """
    settings = Settings(data_dir=real_data_dir, listen="127.0.0.1:0")
    with in_background(run(settings)) as running:
        with Client(running.address, timeout=1200) as client:
            files = sorted((EXAMPLES / "bank").iterdir())
            client.upsert(
                DocumentInput(id=p.name, file=File(name=p.name, data=p.read_bytes())) for p in files
            )
        yield running.address


@pytest.fixture
def real(real_server):
    with Client(real_server, timeout=1200) as client:
        yield client
