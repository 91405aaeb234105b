"""Ports for the servers that tests start."""

import itertools
import os
import socket
from contextlib import suppress

# Below those that the system hands out, so that a port stays free while its server restarts.
_FIRST, _COUNT = 12_000, 20_000
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_turns = itertools.count(os.getpid() * 101)


def free_port() -> int:
    """One that neither this process nor another worker has been given."""
    while True:
        port = _FIRST + next(_turns) % (_COUNT // _WORKERS) * _WORKERS + _WORKER
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
