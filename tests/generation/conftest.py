import os

import pytest

from tests.support.checkpoints import table_model
from tests.support.engines import embedded, remote
from tests.support.real_servers import llama_server
from tests.support.serving import serving
from tests.support.stand_ins import Tgi, Vllm

STAND_INS = {"tgi": Tgi, "vllm": Vllm}


@pytest.fixture(scope="package")
def table_llama():
    with llama_server(table_model()) as url:
        yield url


@pytest.fixture(params=["embedded", "tgi", "vllm", "llamacpp", "openai"])
def backend(request):
    """The generation settings for the table model on each backend. llama-server also plays `openai`.

    A variable such as TEST_TGI_URL names a real server that holds the table model.
    """
    if request.param == "embedded":
        yield embedded(table_model())
    elif url := os.environ.get(f"TEST_{request.param.upper()}_URL"):
        yield remote(request.param, url)
    elif request.param in STAND_INS:
        with serving(STAND_INS[request.param](table_model())) as server:
            yield remote(request.param, server.url)
    else:
        yield remote(request.param, request.getfixturevalue("table_llama"))


@pytest.fixture
def tgi():
    with serving(Tgi(table_model())) as server:
        yield server


@pytest.fixture
def vllm():
    with serving(Vllm(table_model())) as server:
        yield server
