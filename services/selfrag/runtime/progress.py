"""Logs how far a long job has come, and how long the rest will take."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_INTERVAL_SECONDS = 15

logger = logging.getLogger(__name__)


class Progress:
    def __init__(self, verb: str, noun: str, total: int, done: int = 0) -> None:
        """`done` is what an earlier run finished, which says nothing of the present pace."""
        self._wording, self._total, self._first = (verb, noun), total, done
        self._started = self._logged = time.monotonic()

    def report(self, done: int, note: str = "") -> None:
        now = time.monotonic()
        if now - self._logged < _INTERVAL_SECONDS or done <= self._first:
            return
        self._logged, (verb, noun) = now, self._wording
        minutes = math.ceil((now - self._started) / (done - self._first) * (self._total - done) / 60)
        logger.info("%s %d of %d %s%s; about %d min left", verb, done, self._total, noun, note, minutes)


def with_progress(items: Sequence[T], verb: str, noun: str = "questions", start: int = 0) -> Iterator[T]:
    progress = Progress(verb, noun, len(items), start)
    for done in range(start, len(items)):
        progress.report(done)
        yield items[done]
