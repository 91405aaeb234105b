"""What the benchmarks share: the product as real processes, and their memory. Linux only."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selfrag.evaluation.intervals import Estimate

SELFRAG = str(Path(sys.executable).with_name("selfrag"))


@dataclass(frozen=True)
class Served:
    address: str
    pid: int

    def peak_megabytes(self) -> int:
        return int(megabytes(self.pid, "VmHWM"))


@contextmanager
def serve(*services: str, **variables: str) -> Iterator[Served]:
    """Run `selfrag serve` until it is warm."""
    command = [SELFRAG, "serve", *services, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        relay = threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True)
        try:
            for line in process.stderr:
                if found := re.match(r"Serving .* on (127\S+)", line):
                    break
                print(line, end="", file=sys.stderr)
            else:
                raise SystemExit("the server did not start")
            relay.start()
            yield Served(found[1], process.pid)
        finally:
            process.terminate()
            if relay.is_alive():
                relay.join()  # Before the pipe that it reads is closed.


@contextmanager
def gateway(address: str | None) -> Iterator[str]:
    """Yield the given address or, if there is none, that of a new server on an empty data folder."""
    if address:
        yield address
        return
    with tempfile.TemporaryDirectory() as data, serve(SELFRAG_DATA_DIR=data) as server:
        yield server.address


def selfrag(*arguments: object, **variables: str) -> str:
    command, environment = [SELFRAG, *map(str, arguments)], os.environ | variables
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def batch(rows: Iterable[dict], *command: object) -> list[dict]:
    """Run a command that takes `--batch` on the rows, and return its output for each."""
    with tempfile.TemporaryDirectory() as work:
        printed = selfrag(*command, "--batch", write_rows(Path(work, "batch.jsonl"), rows), "--json")
    return [json.loads(line) for line in printed.split("\n") if line]


def megabytes(pid: int, field: str = "VmRSS") -> float:
    """Read a process's resident memory, or another field of its /proc status."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")


def format_number(value: float | None, places: int = 2) -> str:
    return "-" if value is None else f"{value:.{places}f}"


def format_interval(estimate: "Estimate", sign: str = "") -> str:
    return f"{estimate.value:{sign}.2f} ({estimate.low:{sign}.2f} to {estimate.high:{sign}.2f})"


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def write_rows(path: Path, rows: Iterable[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|")
