from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import observed
from tests.runtime.telemetry.watching import receiving, scrape
from tests.support.ports import free_port


@pytest.fixture
def observe():
    """Turn telemetry on in this process. Leaving the result's `stack` sends its spans."""
    with receiving() as receiver, ExitStack() as stack:

        def start(**telemetry):
            listen = f"127.0.0.1:{free_port()}"
            wanted = {"otlp_endpoint": receiver.url, "metrics_listen": listen} | telemetry
            stack.enter_context(observed(Settings(telemetry=wanted), ["gateway"]))
            return SimpleNamespace(spans=receiver.spans, scrape=lambda: scrape(listen), stack=stack)

        yield start
