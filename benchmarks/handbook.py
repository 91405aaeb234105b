"""Twenty questions that an employee would ask, timed on a warm server.

    python benchmarks/handbook.py FOLDER

FOLDER is a copy of github.com/clef/handbook. The questions and their answers are model-written.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import percentile, print_table, selfrag, serve

from selfrag import Client
from selfrag.v1.gateway_pb2 import AnswerResponse
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED

GRADES = ("right", "wrong", "abstained, answerable", "abstained, unanswerable")


def grade(answer: AnswerResponse, expected: list[str]) -> str:
    if answer.outcome == OUTCOME_ABSTAINED:
        return "abstained, answerable" if expected else "abstained, unanswerable"
    cited = all(segment.citations for segment in answer.segments)
    return "right" if cited and any(each in answer.text for each in expected) else "wrong"


def main(folder: str) -> None:
    rows = map(json.loads, Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines())
    grades, seconds = Counter[str](), []
    with tempfile.TemporaryDirectory() as data, serve(SELFRAG_DATA_DIR=data) as server:
        selfrag("ingest", folder, "--server", server.address)
        with Client(server.address) as client:
            for row in rows:
                started = time.perf_counter()
                answer = client.answer(row["question"])
                seconds.append(time.perf_counter() - started)
                grades[verdict := grade(answer, row["answers"])] += 1
                print(
                    f"{seconds[-1]:.2f} s  {verdict:<24} {row['question']}  {answer.text[:100]}",
                    file=sys.stderr,
                )
        times = (f"{percentile(seconds, 0.5):.2f}", f"{max(seconds):.2f}")
        head = [*(each.capitalize() for each in GRADES), "Median, s", "Slowest, s", "Peak memory, MB"]
        print_table(head, [[*(grades[each] for each in GRADES), *times, server.peak_megabytes()]])


if __name__ == "__main__":
    main(sys.argv[1])
