"""A throwaway PostgreSQL server, and a fresh database on it for each test."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psycopg
import pytest


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[str]:
    """The server's URL, with no database."""
    binaries = _find_binaries()
    if binaries is None:
        reason = "PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql/*/bin"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    # Not under pytest's temporary folder, which no other user may enter.
    with tempfile.TemporaryDirectory(prefix="selfrag-postgres-") as name:
        folder, password, port = Path(name), secrets.token_hex(16), _free_port()
        (folder / "password").write_text(password)
        account = _unprivileged_account()
        if account:
            for path in (folder, folder / "password"):
                os.chown(path, account["user"], account["group"])

        def run(program: str, *arguments: str) -> None:
            command = [binaries / program, "--pgdata=data", *arguments]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True, **account)
            if result.returncode:
                log = folder / "log"
                pytest.fail(f"{program} failed: {result.stderr}{log.read_text() if log.exists() else ''}")

        login = "--username=selfrag", "--pwfile=password", "--auth=scram-sha-256"
        run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-c listen_addresses=127.0.0.1 -c port={port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")
        try:
            yield f"postgresql://selfrag:{password}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


@pytest.fixture
def postgres_url(postgres_server: str) -> Iterator[str]:
    """An empty database, in the form that SELFRAG_DATABASE_URL takes."""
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


def _unprivileged_account() -> dict:
    """Arguments for `subprocess.run`, because PostgreSQL refuses to run as root."""
    if os.name != "posix" or os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
