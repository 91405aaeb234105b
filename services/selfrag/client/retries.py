"""Waits as long as a busy server asks, for callers who would rather be late than refused."""

from collections.abc import Callable
from random import uniform
from typing import ParamSpec, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_before_delay

P = ParamSpec("P")
T = TypeVar("T")

_PATIENCE_SECONDS = 600


def retrying(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function again, for up to ten minutes, while it is refused with a time to retry."""
    retry = retry_if_exception(lambda error: getattr(error, "retry_after", None) is not None)
    attempts = Retrying(retry=retry, wait=_wait, stop=stop_before_delay(_PATIENCE_SECONDS), reraise=True)
    return attempts(function, *args, **kwargs)


def _wait(state: RetryCallState) -> float:
    """Callers who were refused together are given the same time, and must not all return together."""
    return float(getattr(state.outcome and state.outcome.exception(), "retry_after", 0) * uniform(1, 2))
