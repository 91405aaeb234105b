"""A serving process's log, as text or JSON, with no secret and none of a user's words.

Erasure cannot remove text from a log. Our own messages are written to be safe. An exception's message
or a library's may quote whatever it was given, so those are withheld, and their origin is shown.
"""

import json
import logging
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, SecretStr

from selfrag import errors
from selfrag.runtime.settings import Settings

# These say what is wrong with the deployment. The others may quote a request.
_SAFE_ERRORS = (
    errors.BrokenChainError,
    errors.DeadlineError,
    errors.OverloadedError,
    errors.PreconditionError,
    errors.UnavailableError,
)
_SAFE_LOGGERS = ("selfrag.", "opentelemetry.exporter.", "opentelemetry.sdk.")
# Masking a shorter one would garble ordinary words, and so give it away.
_SHORTEST_SECRET = 8

logger = logging.getLogger(__name__)


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings, service: str, ids: Callable[[], tuple[str, str]]) -> None:
        super().__init__()
        self._json = settings.telemetry.log_format == "json"
        self._unredacted = settings.telemetry.log_unredacted
        self._service = service
        self._ids = ids
        secrets = {secret for secret in _secrets(settings) if len(secret) >= _SHORTEST_SECRET}
        self._secrets = sorted(secrets, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        message = self._masked(self._message(record))
        exception = self._masked(self._traceback(error)) if error else ""
        trace_id, span_id = self._ids()
        if not self._json:
            return message + (f" trace_id={trace_id}" if trace_id else "") + (exception and f"\n{exception}")
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": message,
            **getattr(record, "call", {}),
            "trace_id": trace_id,
            "span_id": span_id,
            "exception": exception,
        }
        return json.dumps({name: value for name, value in fields.items() if value != ""})

    def _message(self, record: logging.LogRecord) -> str:
        # If a record cannot be formatted, logging prints its arguments as they are.
        with suppress(Exception):
            if self._unredacted:
                return record.getMessage()
            if record.name.startswith(_SAFE_LOGGERS):
                return str(record.msg) % tuple(map(_safe, record.args)) if record.args else str(record.msg)
        return f"{record.name} logged a message at {record.pathname}:{record.lineno}, which is withheld"

    def _traceback(self, error: BaseException) -> str:
        lines = traceback.format_exception(error) if self._unredacted else _frames(error, set())
        return "".join(lines).rstrip()

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


@contextmanager
def guarded_logs(settings: Settings, service: str, ids: Callable[[], tuple[str, str]]) -> Iterator[None]:
    """Send every record, warning and thread's crash to standard error through one formatter."""
    handler, root = logging.StreamHandler(), logging.getLogger()
    handler.setFormatter(_Formatter(settings, service, ids))
    with ExitStack() as stack:
        stack.callback(setattr, root, "handlers", root.handlers)
        stack.callback(setattr, threading, "excepthook", threading.excepthook)
        stack.callback(logging.captureWarnings, False)
        root.handlers, threading.excepthook = [handler], _log_crash
        logging.captureWarnings(True)
        yield


def _log_crash(crash: Any) -> None:
    logger.error("A thread failed", exc_info=crash.exc_value)


def _safe(argument: object) -> object:
    risky = isinstance(argument, BaseException) and not isinstance(argument, _SAFE_ERRORS)
    return type(argument).__name__ if risky else argument


def _frames(error: BaseException, seen: set[int]) -> Iterator[str]:
    """A traceback's source lines and exception types, causes first."""
    seen.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    for earlier in (cause, *(error.exceptions if isinstance(error, BaseExceptionGroup) else ())):
        if earlier is not None and id(earlier) not in seen:
            yield from _frames(earlier, seen)
            yield "\nThat led to:\n"
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    kind = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    yield f"{kind}: {error}\n" if isinstance(error, _SAFE_ERRORS) else f"{kind}\n"


def _secrets(section: BaseModel) -> Iterator[str]:
    for _, value in section:
        if isinstance(value, BaseModel):
            yield from _secrets(value)
        elif isinstance(value, SecretStr):
            whole = value.get_secret_value().strip()
            password = whole.partition("://")[2].rpartition("@")[0].partition(":")[2]
            yield from (whole, password, unquote(password))
