"""Carries out a form once, however often the browser sends it."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from selfrag.errors import InvalidInputError
from selfrag.frontends.console.page_request import PageRequest

T = TypeVar("T")
_REMEMBERED = 1_000


@dataclass
class _Submission:
    lock: threading.Lock = field(default_factory=threading.Lock)
    result: Any = None


_submissions: OrderedDict[bytes, _Submission] = OrderedDict()
_lock = threading.Lock()


def once(request: PageRequest, action: Callable[[], T]) -> T:
    """Run the action, or return what it gave when the same person last sent the same form.

    A repeat waits for the first to finish, and runs again only if that failed. Each process has its own
    memory, so `static/compliance.js` also keeps a second click from reaching another replica.
    """
    if not request.field("nonce"):
        raise InvalidInputError("the form is incomplete; open the page again")
    form = request.identity, request.http.url.path, request.fields.multi_items()
    key = hashlib.sha256(repr(form).encode()).digest()
    with _lock:
        submission = _submissions.setdefault(key, _Submission())
        if len(_submissions) > _REMEMBERED:
            _submissions.popitem(last=False)
    with submission.lock:
        if submission.result is None:
            submission.result = action()
        return cast(T, submission.result)
