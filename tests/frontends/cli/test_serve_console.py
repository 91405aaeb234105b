import asyncio
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from selfrag import InvalidInputError
from selfrag.frontends.address import console_address
from selfrag.frontends.cli.serve import serve as serve_command
from selfrag.runtime.settings import Settings
from tests.frontends.browsing import browsing
from tests.frontends.cli.process import failure, selfrag

SERVICES = ["gateway", "selection", "audit"]


@pytest.mark.slow
def test_serve_gives_the_consoles_url_and_finishes_its_questions_on_sigterm(serve, script):
    started, draining = threading.Event(), threading.Event()

    async def pause(request, context):
        started.set()
        await asyncio.to_thread(draining.wait, 60)

    script.before["JudgeRetrieve"] = pause
    process, _, url = serve(*SERVICES, "retrieval")  # It keeps the console's conversations.
    with browsing(url) as web, ThreadPoolExecutor() as pool:
        asking = pool.submit(web.http.post, "/answers", data={"question": "Why?"}, follow_redirects=False)
        assert started.wait(60)
        process.send_signal(signal.SIGTERM)
        assert process.stderr.readline() == "Draining\n"
        draining.set()
        assert asking.result().status_code == 303
    assert (process.wait(), process.stderr.read()) == (0, "")


@pytest.mark.slow
def test_the_console_can_be_turned_off(serve):
    assert serve(*SERVICES, "--no-console")[2] is None


@pytest.mark.slow
def test_a_port_in_use_is_one_line(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = failure(selfrag("serve", *SERVICES, "--listen", "127.0.0.1:0", "--console", address))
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
def test_the_console_is_on_loopback_and_clear_of_another_servers_by_default(settings, expected):
    assert console_address(Settings(**settings)) == expected


@pytest.mark.parametrize(
    ("address", "words"),
    [
        *((address, "ALLOW_UNAUTHENTICATED") for address in ("0.0.0.0:81", "[::]:81", "audit.example:81")),
        *((address, "HOST:PORT") for address in ("", "81", ":81", "localhost:65536", "http://localhost:81")),
    ],
)
def test_an_open_or_malformed_address_is_refused(address, words):
    with pytest.raises(InvalidInputError, match=words):
        console_address(Settings(console={"listen": address}))


def test_one_off_commands_do_not_import_the_console():
    names = "{'selfrag.frontends.console', 'selfrag.frontends.server', 'starlette', 'uvicorn'}"
    code = f"import sys, selfrag.frontends.cli, selfrag.app.embedded; assert not {names} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
