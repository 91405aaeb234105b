"""Runs the real commands against the retrieval service, over gRPC."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import grpc
import pytest

from selfrag.app.embedded import in_background
from selfrag.runtime.rpc import MESSAGE_OPTIONS, ServerInterceptor
from selfrag.runtime.settings import RetrievalSettings, Settings
from selfrag.v1.documents_pb2_grpc import add_DocumentServiceServicer_to_server
from tests.frontends.cli.process import selfrag
from tests.retrieval.harness import running


@asynccontextmanager
async def _serving(settings):
    async with running(settings) as service:
        server = grpc.aio.server(
            interceptors=[ServerInterceptor(60)], options=[*MESSAGE_OPTIONS, ("grpc.so_reuseport", 0)]
        )
        add_DocumentServiceServicer_to_server(service.servicer, server)
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        yield f"127.0.0.1:{port}"
        await server.stop(None)


@pytest.fixture(name="selfrag")
def selfrag_fixture(tmp_path_factory, tmp_path, monkeypatch):
    """Call it with a command's arguments. The working folder is the test's own."""
    settings = Settings(
        data_dir=tmp_path_factory.mktemp("data"), database_url=None, retrieval=RetrievalSettings()
    )
    monkeypatch.chdir(tmp_path)
    with in_background(_serving(settings)) as address:

        def run(*arguments, collection="default"):
            # With no gateway in between, nothing fills in the scope's defaults.
            scope = "--server", address, "--tenant", "acme", "--collection", collection
            return selfrag(*arguments, *scope)

        yield run


def write(files):
    """Write files below the working folder. A list of objects becomes JSON Lines."""
    for name, content in files.items():
        if isinstance(content, list):
            content = "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in content)
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
