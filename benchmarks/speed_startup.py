"""Wall time of `selfrag --help`, and of one question with the models on disk and no server running."""

import tempfile
import time
from pathlib import Path
from statistics import median

from harness import print_table, read_rows, selfrag

_EXAMPLES = Path(__file__).parents[1] / "examples"


def main(runs: int) -> None:
    question = read_rows(_EXAMPLES / "questions.jsonl")[0]["question"]
    table = []
    with tempfile.TemporaryDirectory() as work:
        selfrag("ingest", _EXAMPLES / "bank", SELFRAG_DATA_DIR=work)
        for arguments in (["--help"], ["ask", question]):
            seconds = []
            for _ in range(1 + runs):
                started = time.perf_counter()
                # An installed package has its bytecode, and a checkout gets it on the first run.
                selfrag(*arguments, SELFRAG_DATA_DIR=work, PYTHONDONTWRITEBYTECODE="")
                seconds.append(time.perf_counter() - started)
            del seconds[0]  # It may have fetched the models, or read them from a cold disk.
            table.append([f"`selfrag {arguments[0]}`", f"{median(seconds):.2f}", f"{max(seconds):.2f}"])
    print_table(["Command", f"Median of {runs}, s", "Slowest, s"], table)
