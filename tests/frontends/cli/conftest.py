"""The command's tests read the whole audit log, so each has its own gateway in place of `deployment`."""

import subprocess
from contextlib import ExitStack

import pytest

from selfrag import Client
from selfrag.app.embedded import in_background
from tests.frontends.cli.process import COMMAND
from tests.support.scripted import SCRIPTED, Doc, Line, Script, scripted_server


@pytest.fixture
def script():
    return Script()


@pytest.fixture
def client(gateway_address):
    with Client(gateway_address, timeout=60) as connected:
        yield connected


@pytest.fixture
def serve(script, tmp_path, monkeypatch):
    """Start `selfrag serve` in a process of its own, on scripted models.

    Returns the process, its gRPC address, and its console's URL or None.
    """
    monkeypatch.setenv("SELFRAG_DATA_DIR", str(tmp_path))
    script.docs = [Doc("a.md", [Line("A fact.")])]
    with ExitStack() as stack:
        scripted = stack.enter_context(in_background(scripted_server(script)))
        for name in SCRIPTED:
            monkeypatch.setenv(f"SELFRAG_ADDRESSES__{name.upper()}", scripted)

        def start(*arguments):
            command = [*COMMAND, "serve", *arguments, "--listen", "127.0.0.1:0"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            url = None
            while not (line := process.stderr.readline()).startswith("Serving"):
                assert line and not line.startswith("error"), line
                url = line.split()[-1] if line.startswith("The console") else url
            return process, line.split()[-1], url

        yield start
