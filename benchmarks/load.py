"""Load on a server whose models are scripted: what is lost, how fast it answers, and whether memory grows.

    python benchmarks/load.py [--requests 10000] [--callers 64] [--postgres] [--split] [--tracing]

Everything but the models is real: gRPC, the loop, search, and the audit log with its flush to disk. So a
single caller's latency is the time that an answer spends outside the models. With --tracing, it compares
the CPU time of two servers, one of which exports every span. Linux only.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from harness import cpu_seconds, megabytes, percentile

sys.path.insert(0, str(Path(__file__).parents[1]))

from selfrag import Client, SelfRagError
from selfrag.app import SERVICES
from selfrag.v1.gateway_pb2 import AnswerResponse
from tests.runtime.telemetry.watching import receiving
from tests.support.cluster import ANSWER, DOCS, QUESTION, Cluster
from tests.support.postgres import running_postgres
from tests.support.record import lost

SAMPLES = 10
# The last batch of spans is sent within this time.
EXPORT_SECONDS = 6


def total_megabytes(cluster: Cluster) -> float:
    return sum(megabytes(process.pid) for process in cluster.processes.values())


def total_cpu_seconds(cluster: Cluster) -> float:
    return sum(cpu_seconds(process.pid) for process in cluster.processes.values())


def milliseconds(seconds: list[float]) -> str:
    return ", ".join(f"p{rank} {percentile(seconds, rank / 100) * 1000:.1f} ms" for rank in (50, 95, 99))


def single_caller(cluster: Cluster, client: Client, count: int) -> None:
    """The question repeats, so its ranking comes from the cache and search adds little."""
    steps = sum(entry.HasField("step") for entry in client.answer(QUESTION, explain=True).trace)
    seconds, cpu = [], total_cpu_seconds(cluster)
    for _ in range(count):
        started = time.perf_counter()
        client.answer(QUESTION)
        seconds.append(time.perf_counter() - started)
    cpu = (total_cpu_seconds(cluster) - cpu) / count
    print(f"| One caller, an answer of {steps} steps | {milliseconds(seconds)}; {cpu * 1000:.1f} ms of CPU |")


def many_callers(cluster: Cluster, client: Client, requests: int, callers: int) -> bool:
    """Return whether every request got the right answer, and that answer is on the record."""
    answers: list[AnswerResponse] = []
    errors: Counter[str] = Counter()
    seconds, memory = [], {0: total_megabytes(cluster)}

    def ask(number: int) -> None:
        # No two requests are alike, so that anything kept for each question or user shows as growth.
        caller, question = client.scoped(end_user=f"user-{number}"), f"{QUESTION} Case {number}."
        started = time.perf_counter()
        try:
            answers.append(
                [*caller.stream_answer(question)][-1].answer if number % 2 else caller.answer(question)
            )
        except SelfRagError as error:
            errors[error.code] += 1
        seconds.append(time.perf_counter() - started)
        if number % max(1, requests // SAMPLES) == 0:
            memory[number] = total_megabytes(cluster)

    started, cpu = time.perf_counter(), total_cpu_seconds(cluster)
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(ask, range(1, requests + 1)))
    elapsed, cpu = time.perf_counter() - started, total_cpu_seconds(cluster) - cpu
    wrong, missing = sum(answer.text != ANSWER for answer in answers), len(lost(client, answers))
    print(f"| {callers} callers, {requests:,} requests | {errors.total()} failed, {wrong} wrong |")
    for code, count in errors.items():
        print(f"| {code} | {count} |")
    print(f"| The record | {missing} answers lost; the chain and {len(answers):,} receipts verify |")
    rate, cpu_per_request = len(answers) / elapsed, cpu / requests * 1000
    print(f"| Throughput | {rate:.1f} answers a second; {cpu_per_request:.1f} ms of CPU each |")
    print(f"| Latency | {milliseconds(seconds)} |")
    print(f"| Memory, at each tenth | {', '.join(f'{memory[at]:.0f}' for at in sorted(memory))} MB |")
    return not (errors or wrong or missing)


def tracing_cost(layout: dict | None, count: int) -> None:
    """The servers take turns, so that a change in the machine's speed affects both alike."""
    with ExitStack() as stack:
        receiver, servers = stack.enter_context(receiving()), []
        for variables in ({}, {"SELFRAG_TELEMETRY__OTLP_ENDPOINT": receiver.url}):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            cluster = stack.enter_context(Cluster(folder, layout=layout, **variables))
            cluster.start()
            cluster.seed(DOCS[1:])
            client = stack.enter_context(cluster.client())
            client.answer(QUESTION)
            servers.append((cluster, client, total_cpu_seconds(cluster)))
        for number in range(2 * count):
            servers[number % 2][1].answer(QUESTION)
        time.sleep(EXPORT_SECONDS)
        off, on = ((total_cpu_seconds(cluster) - before) / count * 1000 for cluster, _, before in servers)
    print("| Tracing | CPU for an answer |\n|---|---|")
    print(f"| Off | {off:.1f} ms |")
    print(f"| On, {len(receiver.spans) / (count + 1):.0f} spans | {on:.1f} ms, {on / off - 1:+.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--callers", type=int, default=64)
    parser.add_argument("--postgres", action="store_true", help="use a throwaway PostgreSQL, with fsync on")
    parser.add_argument("--split", action="store_true", help="run each service in a process of its own")
    parser.add_argument("--tracing", action="store_true", help="measure only what tracing costs")
    options = parser.parse_args()
    if min(options.requests, options.callers) < 1:
        parser.error("--requests and --callers must be at least 1")
    layout = None if options.split else {"all": SERVICES}
    if options.tracing:
        tracing_cost(layout, min(500, options.requests))
        return
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = f"{stack.enter_context(running_postgres(fsync=True)).url}/postgres" if options.postgres else ""
        cluster = stack.enter_context(Cluster(folder, layout=layout, database_url=url))
        cluster.start()
        stack.callback(lambda: sys.stderr.writelines(map(cluster.log, cluster.layout)))
        client = stack.enter_context(cluster.client())
        where = "A process for each service" if options.split else "One process"
        print(f"| {where}, {'PostgreSQL' if url else 'SQLite'} | Result |\n|---|---|")
        # With the true document alone, the first candidate passes. With both, one is rejected first.
        for collection, docs in (("easy", DOCS[1:]), ("default", DOCS)):
            cluster.seed(docs, collection=collection)
            single_caller(cluster, client.scoped(collection=collection), min(300, options.requests))
        if not many_callers(cluster, client, options.requests, options.callers):
            raise SystemExit("some requests failed, or were answered wrongly or off the record")


if __name__ == "__main__":
    main()
