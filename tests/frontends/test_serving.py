import asyncio
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from selfrag import InvalidInputError
from selfrag.app.embedded import in_background
from selfrag.frontends.address import console_address
from selfrag.frontends.cli.serve import serve as serve_command
from selfrag.runtime.settings import Settings
from tests.frontends.browsing import browsing
from tests.frontends.cli.process import COMMAND, failure, selfrag
from tests.support.scripted import SCRIPTED, Doc, Line, scripted_server

SERVE = ["serve", "gateway", "selection", "audit", "--listen", "127.0.0.1:0"]


@pytest.fixture
def serve(script, tmp_path, monkeypatch):
    """Start a server in a process of its own, and return it with its console's URL, if it has one."""
    monkeypatch.setenv("SELFRAG_DATA_DIR", str(tmp_path))
    with ExitStack() as stack:
        scripted = stack.enter_context(in_background(scripted_server(script)))
        for name in SCRIPTED:
            monkeypatch.setenv(f"SELFRAG_ADDRESSES__{name.upper()}", scripted)

        def start(*options):
            command = [*COMMAND, *SERVE, *options]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            url = None
            while not (line := process.stderr.readline()).startswith("Serving"):
                assert line and not line.startswith("error"), line
                url = line.split()[-1] if line.startswith("The console") else url
            return process, url

        yield start


def test_serve_gives_the_consoles_url_and_finishes_its_questions_on_sigterm(serve, script):
    started, draining = threading.Event(), threading.Event()

    async def pause(request, context):
        started.set()
        await asyncio.to_thread(draining.wait, 60)

    script.docs, script.before = [Doc("a.md", [Line("A fact.")])], {"Generate": pause}
    process, url = serve()
    with browsing(url) as web, ThreadPoolExecutor() as pool:
        asking = pool.submit(web.http.post, "/answers", data={"question": "Why?"}, follow_redirects=False)
        assert started.wait(60)
        process.send_signal(signal.SIGTERM)
        assert process.stderr.readline() == "Draining\n"
        draining.set()
        assert asking.result().status_code == 303
    assert (process.wait(), process.stderr.read()) == (0, "")


def test_the_console_can_be_turned_off(serve):
    assert serve("--no-console")[1] is None


def test_a_port_in_use_is_one_line(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = failure(selfrag(*SERVE, "--console", address))
    assert f"the console cannot listen on {address}: address already in use; see --console" in line


@pytest.mark.parametrize("arguments", [["--no-console"], ["critique"]])
def test_an_address_for_a_console_that_would_not_run_is_refused(arguments):
    assert CliRunner().invoke(serve_command, [*arguments, "--console", "127.0.0.1:0"]).exit_code == 2


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("127.0.0.1", 8051)),
        ({"listen": "0.0.0.0:50051"}, ("127.0.0.1", 8051)),
        ({"listen": "127.0.0.1:50052"}, ("127.0.0.1", 0)),
        ({"listen": "127.0.0.1:0"}, ("127.0.0.1", 0)),
        ({"console": {"listen": "[::1]:81"}}, ("::1", 81)),
        ({"console": {"listen": "localhost:81"}}, ("localhost", 81)),
        ({"console": {"listen": "0.0.0.0:81", "allow_unauthenticated": True}}, ("0.0.0.0", 81)),
    ],
)
def test_the_console_is_on_loopback_and_clear_of_another_servers_unless_told(settings, expected):
    assert console_address(Settings(**settings)) == expected


@pytest.mark.parametrize(
    ("address", "words"),
    [
        *((each, "ALLOW_UNAUTHENTICATED") for each in ("0.0.0.0:81", "[::]:81", "audit.example:81")),
        *((each, "HOST:PORT") for each in ("", "81", ":81", "localhost:65536", "http://localhost:81")),
    ],
)
def test_an_open_or_malformed_address_is_refused(address, words):
    with pytest.raises(InvalidInputError, match=words):
        console_address(Settings(console={"listen": address}))


def test_one_off_commands_do_not_import_the_console():
    names = "{'selfrag.frontends', 'starlette', 'uvicorn'}"
    code = f"import sys, selfrag.frontends.cli, selfrag.app.embedded; assert not {names} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
