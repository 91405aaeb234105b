"""Traces, metrics and logs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from selfrag.runtime.settings import Settings


@contextmanager
def observed(settings: Settings, names: Collection[str]) -> Iterator[None]:
    """Set telemetry up for a process that runs the named services."""
    yield


def server_interceptors() -> list[Any]:
    return []


def client_interceptors() -> list[Any]:
    return []
