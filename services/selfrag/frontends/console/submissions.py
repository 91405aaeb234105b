"""Lets the copies of a form that was sent twice take turns, so that the second finds the first one's work."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

_REMEMBERED = 4_096
_LOOKUP = threading.Lock()


@dataclass
class Submission:
    key: str
    conversation_id: str = ""
    """The conversation that the first copy started."""
    lock: threading.Lock = field(default_factory=threading.Lock)


@contextmanager
def submission(*values: object) -> Iterator[Submission]:
    """Wait for this process's other submissions with the same values. Only their hash is remembered."""
    with _LOOKUP:
        found = _remembered(hashlib.sha256(repr(values).encode()).hexdigest())
    with found.lock:
        yield found


@lru_cache(_REMEMBERED)
def _remembered(key: str) -> Submission:
    return Submission(key)
