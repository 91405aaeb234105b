"""What a server still answers in time when it is sent more than it can answer.

    python benchmarks/overload.py                                 # a simulated model thread
    python benchmarks/overload.py --slots 8                       # a simulated server that batches 8 calls
    python benchmarks/overload.py corpus.jsonl questions.jsonl    # the real models

Each deadline is three answers' time. The best throughput is the most that callers with no deadline get.
"""

import argparse
import asyncio
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import grpc
from harness import gateway, print_table, read_rows, selfrag

sys.path.insert(0, str(Path(__file__).parents[1]))

from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub
from selfrag.v1.scope_pb2 import Scope
from tests.support.scripted import Doc, Line, Script, scripted_gateway

COLLECTION = "overload"
BURST, OVERLOAD, DEADLINE = 30, 5, 3
LONE_ANSWERS = 10
# The simulated model is called this many times for an answer, so that answers can hold each other up.
MODEL_CALLS, MODEL_SECONDS = 10, 0.08


@dataclass(frozen=True)
class Result:
    status: str
    seconds: float


class Callers:
    def __init__(self, stub: GatewayServiceStub, questions: Iterator[str]) -> None:
        self._stub = stub
        self._questions = questions

    async def ask(self, deadline: float | None = None, delay: float = 0) -> Result:
        await asyncio.sleep(delay)
        request = AnswerRequest(question=next(self._questions), scope=Scope(collection=COLLECTION))
        started, status = time.perf_counter(), "OK"
        try:
            await self._stub.Answer(request, timeout=deadline)
        except grpc.aio.AioRpcError as error:
            status = error.code().name
        return Result(status, time.perf_counter() - started)

    async def throughput(self, callers: int, seconds: float) -> float:
        """Answers a second, when each caller asks again as soon as it has its answer."""
        started, results = time.perf_counter(), []

        async def keep_asking() -> None:
            while time.perf_counter() < started + seconds:
                results.append(await self.ask())

        await asyncio.gather(*(keep_asking() for _ in range(callers)))
        return sum(result.status == "OK" for result in results) / (time.perf_counter() - started)


def row(name: str, results: list[Result]) -> list[object]:
    counts = Counter(result.status for result in results)
    answered, refused, late = (
        counts.pop(name, 0) for name in ("OK", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED")
    )
    if counts:
        raise SystemExit(f"some requests failed: {dict(counts)}")
    waits = [result.seconds * 1000 for result in results if result.status == "RESOURCE_EXHAUSTED"]
    return [name, len(results), answered, refused, late, f"{statistics.median(waits):.0f}" if waits else "-"]


async def measure(address: str, questions: list[str], seconds: float, slots: int) -> None:
    async with grpc.aio.insecure_channel(address) as channel:
        callers = Callers(GatewayServiceStub(channel), cycle(questions))
        if (first := await callers.ask()).status != "OK":
            raise SystemExit(f"the first question failed with {first.status}")
        alone = statistics.mean([(await callers.ask()).seconds for _ in range(LONE_ANSWERS)])
        deadline = DEADLINE * alone
        burst = await asyncio.gather(*(callers.ask(deadline) for _ in range(BURST)))
        best = max(1 / alone, await callers.throughput(2 * slots, seconds / 2))
        draw = random.Random(0)
        delays = [draw.uniform(0, seconds) for _ in range(round(OVERLOAD * best * seconds))]
        started = time.perf_counter()
        flood = await asyncio.gather(*(callers.ask(deadline, delay) for delay in delays))
        in_time = sum(result.status == "OK" for result in flood) / (time.perf_counter() - started)
    print_table(
        ["Load", "Sent", "Answered in time", "Refused", "Late", "Median ms to refuse"],
        [row("A burst", burst), row(f"{OVERLOAD} times capacity for {seconds:g} s", flood)],
    )
    print(f"\nAn answer takes {alone:.2f} s alone, and the best throughput is {best:.2f} a second.")
    print(f"At {OVERLOAD} times that, {in_time:.2f} a second arrive in time: {in_time / best:.2f} of it.")


def simulated_model(slots: int) -> Script:
    free, draw = asyncio.Semaphore(slots), random.Random(0)

    async def work(*_: object) -> None:
        seconds = MODEL_SECONDS * draw.lognormvariate(0, 0.4)
        for _ in range(MODEL_CALLS):
            async with free:
                await asyncio.sleep(seconds)

    return Script(docs=[Doc("a.md", [Line("A fact.")])], before={"Generate": work})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, nargs="?")
    parser.add_argument("questions", type=Path, nargs="?")
    parser.add_argument("--server", help="use this gateway, and ingest the corpus there")
    parser.add_argument("--slots", type=int, default=1, help="how many calls the models can serve at once")
    parser.add_argument("--seconds", type=float, default=60, help="how long the overload lasts")
    options = parser.parse_args()
    if bool(options.corpus) != bool(options.questions) or (options.server and not options.corpus):
        parser.error("the real models need a corpus and questions")
    if options.slots < 1 or options.seconds <= 0:
        parser.error("--slots and --seconds must be positive")
    with ExitStack() as stack:
        if options.corpus:
            address = stack.enter_context(gateway(options.server))
            selfrag("ingest", options.corpus, "--collection", COLLECTION, "--server", address)
            questions = [question["question"] for question in read_rows(options.questions)]
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            address = stack.enter_context(scripted_gateway(simulated_model(options.slots), folder))
            questions = ["Why?"]
        asyncio.run(measure(address, questions, options.seconds, options.slots))


if __name__ == "__main__":
    main()
