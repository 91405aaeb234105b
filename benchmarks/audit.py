"""What the audit log costs: recording an answer, writing, and searching and verifying a large log.

    python benchmarks/audit.py [EVENTS]

It fills the log with copies of one real answer's events, under varied users, subjects and documents.
Set SELFRAG_DATABASE_URL and SELFRAG_AUDIT__KEYS_FILE to measure PostgreSQL in place of SQLite.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import SELFRAG, Served, percentile, selfrag, serve

from selfrag import Client
from selfrag.app import SERVICES
from selfrag.gateway.peers import Peers, connect
from selfrag.gateway.recording import CallRecord
from selfrag.v1.events_pb2 import Event, RequestFilter
from selfrag.v1.scope_pb2 import Scope
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED

WRITERS = 128


def real_events(folder: str) -> list[Event]:
    with serve(SELFRAG_DATA_DIR=folder, SELFRAG_DATABASE_URL="") as server, Client(server.address) as client:
        selfrag("ingest", Path(__file__).parents[1] / "examples/bank", "--server", server.address)
        answer = client.answer("What is the daily limit for cash withdrawals?")
        return [logged.event for logged in client.audit.get_request(answer.request_id).events][:-1]


async def record_one(peers: Peers, events: list[Event], number: int) -> float:
    """Do what the gateway does for one answer, and return how long that took."""
    started = time.perf_counter()
    scope = Scope(
        tenant="default", collection="default", caller="ipv4:127.0.0.1", trace_id=os.urandom(16).hex()
    )
    scope.end_user, scope.subject = f"user-{number % 200}", f"customer-{number % 5000}"
    scope.labels["ticket"] = str(number)
    record = CallRecord(peers, scope, "Answer")
    record.describe(
        answer=events[0].request.answer, policy=events[0].request.policy, model=events[0].request.model
    )
    for event in events[1:]:
        kind = event.WhichOneof("payload") or ""
        added = record.add(**{kind: getattr(event, kind)})
        for segment in added.result.answer.segments:
            for citation in segment.citations:
                citation.document_id, citation.version = f"policy-{number % 50}", 1 + number % 3
    await record.commit()
    return time.perf_counter() - started


async def write(address: str, events: list[Event], numbers: Iterator[int], writers: int) -> list[float]:
    async def writer() -> list[float]:
        return [await record_one(peers, events, number) for number in numbers]

    async with connect({name: address for name in SERVICES if name != "gateway"}) as peers:
        by_writer = await asyncio.gather(*(writer() for _ in range(writers)))
    return [seconds for times in by_writer for seconds in times]


def search(client: Client) -> None:
    filters = {
        "newest": RequestFilter(),
        "time": RequestFilter(to_time=datetime.now(UTC) - timedelta(seconds=60)),
        "user": RequestFilter(end_user="user-7"),
        "subject": RequestFilter(subject="customer-7"),
        "label": RequestFilter(labels={"ticket": "7"}),
        "document version": RequestFilter(document_id="policy-7", document_version=3),
        "model (no match)": RequestFilter(model="another"),
        "outcome (no match)": RequestFilter(outcome=OUTCOME_ABSTAINED),
        "support (no match)": RequestFilter(max_support=0.01),
    }
    for name, where in filters.items():
        times = []
        for _ in range(10):
            started = time.perf_counter()
            found = len(client.audit.list_requests(where).requests)
            times.append(1000 * (time.perf_counter() - started))
        print(
            f"- By {name}: {found} found, median {percentile(times, 0.5):.0f} ms, slowest {max(times):.0f} ms"
        )


def verify(gateway: Served, audit: Served) -> None:
    started = time.perf_counter()
    process = subprocess.Popen(
        [SELFRAG, "audit", "verify", "--server", gateway.address], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("verification failed")
    print(
        f"  - Verified in {time.perf_counter() - started:.0f} s; "
        f"peaks: verifier {usage.ru_maxrss // 1024} MB, gateway {gateway.peak_megabytes()} MB, "
        f"audit {audit.peak_megabytes()} MB",
        flush=True,
    )


def main(total: int) -> None:
    # Not under /tmp, which may be in memory, where a flush to disk would cost nothing.
    with tempfile.TemporaryDirectory(dir=Path.cwd(), prefix=".benchmark-") as work:
        events = real_events(f"{work}/real")
        with serve("audit", SELFRAG_DATA_DIR=f"{work}/data") as audit:
            addresses = {f"SELFRAG_ADDRESSES__{name.upper()}": audit.address for name in SERVICES[1:]}
            with serve("gateway", **addresses) as gateway, Client(gateway.address) as client:
                done = 0
                for goal in (total // 10, total):
                    requests = range(done, done := -(-goal // len(events)))
                    started = time.perf_counter()
                    asyncio.run(write(audit.address, events, iter(requests), WRITERS))
                    rate = len(requests) * len(events) / (time.perf_counter() - started)
                    print(f"- {done * len(events):,} events, written at {rate:,.0f} a second")
                    verify(gateway, audit)
                os.sync()  # Otherwise the flushes below would wait behind the bulk load's.
                recorded = asyncio.run(write(audit.address, events, iter(range(500)), 1))
                times = [1000 * seconds for seconds in recorded]
                print(
                    f"- Recording an answer of {len(events)} events: median {percentile(times, 0.5):.1f} ms, "
                    f"95th percentile {percentile(times, 0.95):.1f} ms"
                )
                search(client)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
