"""A throwaway PostgreSQL server, and a fresh database on it for each test."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.support.ports import free_port


class Postgres:
    """A server that a test may kill and start again."""

    def __init__(self, binaries: Path, folder: Path, *, fsync: bool) -> None:
        self.binaries, self._folder, self._fsync = binaries, folder, fsync
        password, self._port = secrets.token_hex(16), free_port()
        self.url = f"postgresql://selfrag:{password}@127.0.0.1:{self._port}"
        """With no database."""
        (folder / "password").write_text(password)
        self._runner = _as_nobody(folder, folder / "password")
        login = "--username=selfrag", "--pwfile=password", "--auth=scram-sha-256"
        if self._spawn("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync").wait():
            pytest.fail(f"initdb failed: {(folder / 'log').read_text()}")

    def start(self) -> None:
        options = ["listen_addresses=127.0.0.1", f"port={self._port}", "unix_socket_directories="]
        options.append(f"fsync={self._fsync}")
        deadline, self._process = time.monotonic() + 120, None
        while time.monotonic() < deadline:
            # It refuses to start until the last process of a killed server has gone.
            if self._process is None or self._process.poll() is not None:
                self._process = self._spawn("postgres", *(f"--{option}" for option in options))
            with suppress(psycopg.OperationalError), psycopg.connect(f"{self.url}/postgres"):
                return
            time.sleep(0.05)
        pytest.fail(f"PostgreSQL did not start: {(self._folder / 'log').read_text()}")

    def kill(self) -> None:
        """SIGKILL the server together with its backends. Linux only."""
        self._process.send_signal(signal.SIGSTOP)
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                if f"\nPPid:\t{self._process.pid}\n" in status.read_text():
                    os.kill(int(status.parent.name), signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def stop(self) -> None:
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def _spawn(self, program: str, *arguments: str) -> subprocess.Popen:
        with (self._folder / "log").open("a") as log:
            command = [*self._runner, self.binaries / program, "-D", "data", *arguments]
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)


@contextmanager
def running_postgres(*, fsync: bool = False) -> Iterator[Postgres]:
    binaries = _find_binaries()
    if binaries is None:
        reason = "PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql/*/bin"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    # Not under pytest's temporary folder, which no other user may enter.
    with tempfile.TemporaryDirectory(prefix="selfrag-postgres-") as name:
        server = Postgres(binaries, Path(name), fsync=fsync)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[str]:
    """The server's URL, with no database."""
    with running_postgres() as server:
        yield server.url


@pytest.fixture
def postgres_url(postgres_server: str) -> Iterator[str]:
    """An empty database, in the form that SELFRAG_DATABASE_URL takes."""
    with database_on(postgres_server) as url:
        yield url


@contextmanager
def database_on(postgres_server: str) -> Iterator[str]:
    name = f"test_{secrets.token_hex(8)}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield f"{postgres_server}/{name}"
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _find_binaries() -> Path | None:
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in installed), key=lambda path: float(path.parent.name), default=None)


def _as_nobody(*owned: Path) -> list[str]:
    """PostgreSQL refuses to run as root. Popen's `user` would fork, which can crash under gRPC."""
    if os.name != "posix" or os.geteuid() != 0:
        return []
    import pwd

    nobody = pwd.getpwnam("nobody")
    for path in owned:
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
