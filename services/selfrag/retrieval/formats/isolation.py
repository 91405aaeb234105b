"""Runs parsers in child processes, which can be capped and killed where a thread cannot.

The children are reused, since starting one costs far more than reading a small file. They are shared
by every event loop of the process, which rules out asyncio's subprocesses and semaphores.
"""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import PurePath
from queue import Empty, LifoQueue

from selfrag.errors import InvalidInputError, UnavailableError
from selfrag.retrieval.formats import limits
from selfrag.retrieval.formats.blocks import Parsed

# Long parses may take only some of the children, so that the others stay free for small files.
_CHILDREN = threading.Semaphore(4)
_LONG_PARSES = threading.Semaphore(2)
_QUICK_SECONDS = 5.0
_POLL_SECONDS = 0.02
_MAY_NEED_OCR = {".pdf", ".eml", ".msg"}
# These libraries would reserve memory for a thread on every core, which counts against the cap.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
_CRASHES = {-signal.SIGABRT, -signal.SIGSEGV, -signal.SIGILL, -signal.SIGFPE}
_CRASHES |= {-getattr(signal, name) for name in ("SIGBUS", "SIGTRAP") if hasattr(signal, name)}

_idle: LifoQueue["_Child"] = LifoQueue()


async def parse_isolated(name: str, data: bytes) -> Parsed:
    """Run `parse_file` under the caps on memory and time. Cancelling the call kills the parser."""
    with ExitStack() as held:
        if parsed := await _parse(name, data, may_continue=lambda: _try_hold(held, _LONG_PARSES)):
            return parsed
        # The file proved slow while other long parses were running, so it starts again in its turn.
        await _hold(held, _LONG_PARSES)
        parsed = await _parse(name, data, may_continue=lambda: True)
        assert parsed
        return parsed


async def _parse(name: str, data: bytes, may_continue: Callable[[], bool]) -> Parsed | None:
    """Return None if the parse is a long one, and may not continue."""
    with ExitStack() as held:
        await _hold(held, _CHILDREN)
        child = _take_child()
        reply = child.send(name, data)
        is_reusable = False
        try:
            is_quick, _ = await asyncio.wait([reply], timeout=_QUICK_SECONDS)
            if not (is_quick or may_continue()):
                return None
            result = await reply
            # A long parse leaves a large heap behind, which would count against the next file.
            is_reusable = bool(is_quick)
        finally:
            reply.cancel()
            if is_reusable:
                _idle.put(child)
            else:
                child.kill()
    if isinstance(result, InvalidInputError):
        raise result
    return result


def _try_hold(held: ExitStack, semaphore: threading.Semaphore) -> bool:
    if is_acquired := semaphore.acquire(blocking=False):
        held.callback(semaphore.release)
    return is_acquired


async def _hold(held: ExitStack, semaphore: threading.Semaphore) -> None:
    while not _try_hold(held, semaphore):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)


def _take_child() -> "_Child":
    with suppress(Empty):
        while not (child := _idle.get_nowait()).is_alive():
            child.kill()
        return child
    return _Child()


class _Child:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            # -P keeps the working folder off the import path.
            [sys.executable, "-P", "-m", f"{__package__}.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # The libraries' warnings may quote the document.
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # A signal that drains the service must not end a parse.
        )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()
        # Freeing a large process takes a while, which the event loop must not wait for.
        threading.Thread(target=self._close, daemon=True).start()

    def send(self, name: str, data: bytes) -> asyncio.Future[Parsed | InvalidInputError]:
        """Start a parse. The future holds its result or refusal, and raises if the child died."""
        needs_ocr = PurePath(name).suffix.lower() in _MAY_NEED_OCR
        seconds = limits.MAX_OCR_PARSE_SECONDS if needs_ocr else limits.MAX_PARSE_SECONDS
        reply: Future[Parsed | InvalidInputError] = Future()
        reply.set_running_or_notify_cancel()

        def exchange() -> None:
            assert self._process.stdin and self._process.stdout
            try:
                pickle.dump((name, data, limits.MAX_PARSE_MEMORY_BYTES, seconds), self._process.stdin)
                self._process.stdin.flush()
                reply.set_result(pickle.load(self._process.stdout))
            except (OSError, EOFError, ValueError, pickle.UnpicklingError):
                reply.set_exception(_explain_exit(self._process.wait(), seconds))

        # An executor's thread would hold up the interpreter's exit until the parse ended.
        threading.Thread(target=exchange, daemon=True).start()
        return asyncio.wrap_future(reply)

    def _close(self) -> None:
        with suppress(OSError), self._process:  # Leaving the block closes the pipes and reaps the child.
            self._process.wait()


def _explain_exit(status: int, seconds: float) -> Exception:
    memory = f"the limit of {limits.MAX_PARSE_MEMORY_BYTES // limits.MIB:,} MiB of memory; split it"
    if status == limits.OUT_OF_MEMORY_STATUS:
        return InvalidInputError(f"reading the file goes past {memory}")
    if status in _CRASHES:  # Native code crashes when it is refused memory.
        return InvalidInputError(f"the file is damaged, or reading it goes past {memory}")
    if hasattr(signal, "SIGPROF") and status == -signal.SIGPROF:
        return InvalidInputError(
            f"reading the file goes past the limit of {seconds:,} seconds of processor time; split it"
        )
    if status < 0:  # The kernel kills the largest process of a container that is out of memory.
        return InvalidInputError(
            f"the parser was killed by signal {-status}, perhaps for want of memory; split the file"
        )
    return UnavailableError(f"the process that parses files exited with status {status}")
