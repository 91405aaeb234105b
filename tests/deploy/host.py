"""Runs what a container would as a process on this machine, with its paths and addresses moved here."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import click
import psycopg
import pytest

from selfrag.algorithm.policy_overrides import parse_policy
from selfrag.app.wiring import _refuse_open_address
from selfrag.frontends.address import console_address
from selfrag.frontends.cli import selfrag
from selfrag.runtime.settings import load_settings
from selfrag.runtime.settings.variables import warn_of_unknown_variables
from tests.support.ports import free_port
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
_ADDRESS = re.compile(r"([a-z0-9.-]+):(\d{4,5})(?![\w@])")


@dataclass
class Container:
    name: str
    pod: str
    """Containers of one pod share its ports."""
    args: list[str]
    env: dict[str, str]
    mounts: dict[str, Path] = field(default_factory=dict)
    entrypoint: list[str] = field(default_factory=lambda: ["selfrag"])

    def moved(self, text):
        targets = "|".join(self.mounts) or "(?!)"
        return re.sub(rf"(?<![^\s=])(?:{targets})(?=/|$)", lambda found: str(self.mounts[found[0]]), text)


class Host:
    def __init__(self, folder):
        self.folder = folder
        self.pods = set()
        # "HOST:PORT" in the deployment, to a port on loopback.
        self.ports = {}
        # Whole values, such as the database's URL, to what replaces them.
        self.replaced = {}
        self._processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        for process in self._processes.values():
            process.kill()
            process.wait()

    def stand_in(self, address, local):
        self.ports[address] = int(local.rpartition(":")[2])

    def address(self, pod, port):
        if (key := f"{pod}:{port}") not in self.ports:
            self.ports[key] = free_port()
        return f"127.0.0.1:{self.ports[key]}"

    def start(self, container):
        with (self.folder / f"{container.name}.log").open("w") as log:
            self._processes[container.name] = subprocess.Popen(
                **self._command(container), stdout=log, stderr=log
            )

    def run(self, container, *, check=True):
        result = subprocess.run(**self._command(container), capture_output=True, text=True, timeout=600)
        assert not (check and result.returncode), result.stderr
        return result

    def wait_for(self, condition):
        """A process that ends meanwhile fails the test, with its log."""

        def met():
            for name, process in self._processes.items():
                assert process.poll() is None, f"{name} ended: {self.log(name)}"
            return condition()

        return eventually(met, 600)

    def stop(self):
        """Send each process SIGTERM, and return the exit statuses."""
        for process in self._processes.values():
            process.terminate()
        return {name: process.wait(120) for name, process in self._processes.items()}

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _command(self, container):
        def local(found):
            own = found[1] in ("0.0.0.0", "127.0.0.1", "localhost")
            pod = container.pod if own else found[1].partition(".")[0]
            known = own or pod in self.pods or f"{pod}:{found[2]}" in self.ports
            assert known, f"nothing in the deployment is called {pod}"
            address = self.address(pod, found[2])
            # Those are the names that a certificate is checked against.
            named = found[1] == "localhost" or found[1].endswith(".svc")
            return address.replace("127.0.0.1", "localhost") if named else address

        def moved(text):
            return self.replaced.get(text) or container.moved(_ADDRESS.sub(local, text))

        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return {
            "args": [
                argument if argument == sys.executable else moved(argument)
                for argument in (*container.entrypoint, *container.args)
            ],
            "env": os.environ | {"PATH": path} | {name: moved(text) for name, text in container.env.items()},
            "cwd": ROOT,
        }


def understood(container):
    """Give the real parser, settings and guards a container's command, and return what they read."""
    command, arguments = selfrag, [container.moved(argument) for argument in container.args]
    while isinstance(command, click.Group):
        _, command, arguments = command.resolve_command(click.Context(command), arguments)
    with patch.dict(os.environ, container.env), patch("selfrag.runtime.settings.variables.logger") as logger:
        options = command.make_context(command.name, arguments).params
        settings = load_settings()
        warn_of_unknown_variables()
    logger.warning.assert_not_called()
    parse_policy(settings.policy)
    if services := set(options.get("services", ())) - {"finetune"}:
        _refuse_open_address(settings, gateway="gateway" in services)
        console_address(settings)
    return options, settings


def program(name):
    found = shutil.which(name, path=ROOT / ".tools" / "deploy" / "bin") or shutil.which(name)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing; `make tools` installs it")
    return found


def output(name, *arguments, **options):
    command = [program(name), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr or result.stdout
    return result.stdout


def curated(url):
    """The ids of the requests that the finetune consumer has dealt with."""
    with psycopg.connect(url) as connection:
        try:
            return {row[0] for row in connection.execute("SELECT request_id FROM finetune_lessons")}
        except psycopg.errors.UndefinedTable:
            return set()
