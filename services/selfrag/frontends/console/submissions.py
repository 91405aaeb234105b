"""Carries out a form once, however often the browser sends it."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar, cast

from selfrag.errors import InvalidInputError
from selfrag.frontends.console.page_request import PageRequest

T = TypeVar("T")
_REMEMBERED = 1_000
_LOOKUP = threading.Lock()


@dataclass
class _Submission:
    lock: threading.Lock = field(default_factory=threading.Lock)
    result: Any = None


def form_key(request: PageRequest) -> str:
    """The same for two copies of a form from one person, and different if it was edited in between."""
    form = request.identity, request.http.url.path, request.fields.multi_items()
    return hashlib.sha256(repr(form).encode()).hexdigest()


def once(request: PageRequest, action: Callable[[], T]) -> T:
    """Run the action, or return what it gave when the same person last sent the same form.

    A repeat waits for the first to finish, and runs again only if that failed. Each process has its own
    memory, so the pages' scripts also keep a second click from reaching another replica.
    """
    if not request.field("nonce"):
        raise InvalidInputError("the form is incomplete; open the page again")
    with _LOOKUP:
        submission = _remembered(form_key(request))
    with submission.lock:
        if submission.result is None:
            submission.result = action()
        return cast(T, submission.result)


@lru_cache(_REMEMBERED)
def _remembered(key: str) -> _Submission:
    return _Submission()
