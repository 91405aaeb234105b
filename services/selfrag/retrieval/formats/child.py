"""The process that isolation.py starts. It reads pickled requests, and answers each under its caps."""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.files import parse_file
from selfrag.retrieval.formats.limits import OUT_OF_MEMORY_STATUS

_NICENESS = 10

_Request = tuple[str, bytes, int, float]  # A file's name and data, then the caps in bytes and seconds.


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library that prints must not corrupt a reply.
    if sys.platform != "win32":
        os.nice(_NICENESS)
    requests: SimpleQueue[_Request] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests,), daemon=True).start()
    try:
        while True:
            replies.write(_answer(*requests.get()))
            replies.flush()
    except MemoryError:
        os._exit(OUT_OF_MEMORY_STATUS)


def _receive(requests: SimpleQueue[_Request]) -> None:
    """The pipe closes however the parent dies, which ends this process even in the middle of a parse."""
    try:
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _answer(name: str, data: bytes, memory_bytes: int, seconds: float) -> bytes:
    if sys.platform != "win32":
        import resource

        # RLIMIT_AS would also count the libraries that OCR maps. A core file would hold the document.
        for kind, limit in ((resource.RLIMIT_DATA, memory_bytes), (resource.RLIMIT_CORE, 0)):
            with suppress(OSError, ValueError):
                resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))
        # SIGPROF has no handler, so it ends the process even inside native code.
        signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return pickle.dumps(parse_file(name, data))
    except InvalidInputError as refusal:
        return pickle.dumps(refusal)


if __name__ == "__main__":
    main()
