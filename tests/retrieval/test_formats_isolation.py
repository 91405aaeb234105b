"""Parsing in child processes: the caps, cancellation and sharing."""

import asyncio
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import LifoQueue

import pytest

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats import isolation, limits, parse_file, parse_isolated

SLOW = b"- *a* b\n" * 400_000  # Markdown of this shape is slow and large to parse.


@pytest.fixture(autouse=True)
def children(monkeypatch: pytest.MonkeyPatch) -> Iterator[list[subprocess.Popen[bytes]]]:
    """The processes that the test starts."""
    started: list[subprocess.Popen[bytes]] = []

    class Recorded(isolation._Child):
        def __init__(self) -> None:
            super().__init__()
            started.append(self._process)

    monkeypatch.setattr(isolation, "_Child", Recorded)
    monkeypatch.setattr(isolation, "_idle", LifoQueue())
    yield started
    for process in started:
        process.kill()
        process.wait()


async def test_one_child_serves_results_and_refusals_in_turn(children) -> None:
    data = b"---\nowner: Ann\n---\n# Fees\nFive."
    with pytest.raises(InvalidInputError, match="the file is empty"):
        await parse_isolated("a.txt", b"")
    assert await parse_isolated("a.md", data) == parse_file("a.md", data)
    assert len(children) == 1


def test_event_loops_in_several_threads_get_their_own_results() -> None:
    texts = [f"File {number}" for number in range(20)]
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda text: asyncio.run(parse_isolated("a.txt", text.encode())).text, texts)
    assert list(results) == texts


async def test_child_that_died_while_idle_is_replaced(children) -> None:
    await parse_isolated("a.txt", b"One")
    children[0].kill()
    children[0].wait()
    assert (await parse_isolated("a.txt", b"Two")).text == "Two"


async def test_deadline_kills_the_parser(children) -> None:
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(parse_isolated("a.md", SLOW), 0.2)
    assert children[0].wait() == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce both caps")
@pytest.mark.parametrize(
    ("cap", "value", "cause"),
    [
        ("MAX_PARSE_SECONDS", 1, "1 seconds of processor time"),
        ("MAX_PARSE_MEMORY_BYTES", 150 * limits.MIB, "150 MiB"),
    ],
)
async def test_going_past_a_cap_names_it_and_spares_the_next_file(monkeypatch, cap, value, cause) -> None:
    monkeypatch.setattr(limits, cap, value)
    with pytest.raises(InvalidInputError, match=cause):
        await parse_isolated("a.md", SLOW)
    assert (await parse_isolated("a.txt", b"Next")).text == "Next"


@pytest.mark.slow
async def test_long_parses_leave_a_child_for_small_files(monkeypatch) -> None:
    monkeypatch.setattr(isolation, "_CHILDREN", threading.Semaphore(2))
    monkeypatch.setattr(isolation, "_LONG_PARSES", threading.Semaphore(1))
    slow = [asyncio.create_task(parse_isolated("a.md", SLOW)) for _ in range(2)]
    await asyncio.sleep(0)
    assert (await parse_isolated("a.txt", b"Small")).text == "Small"
    assert not any(task.done() for task in slow)
    for task in slow:
        task.cancel()
    await asyncio.wait(slow)


def test_child_ends_in_mid_parse_when_the_parent_is_gone(children) -> None:
    child = isolation._Child()
    pickle.dump(("a.md", SLOW, limits.MAX_PARSE_MEMORY_BYTES, 60), children[0].stdin)
    children[0].stdin.close()
    assert children[0].stdout.read() == b""
    child.kill()
