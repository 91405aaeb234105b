"""The one thread on which a process runs its models.

Each model already spreads over every core, so running two at once would only make them fight.
A job that is cancelled while it waits never starts.
"""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MOST_THREADS = 8  # These models are too small to gain from more.
_executor = ThreadPoolExecutor(1, thread_name_prefix="inference")


async def infer(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.get_running_loop().run_in_executor(_executor, partial(function, *args, **kwargs))


def thread_count(setting: int) -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return setting or min(cores or 1, _MOST_THREADS)
