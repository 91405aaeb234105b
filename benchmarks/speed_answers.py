"""Seconds an answer, and quality, for selfrag and two rivals on the same weights, chunks and questions.

The systems take turns on each question, so that a machine whose speed drifts slows them all alike.
Loading, indexing and a first answer are not timed. selfrag's times include gRPC and the audit log,
and its search cache is off.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import mean, median

from harness import percentile, print_table, read_rows, selfrag, serve, write_rows
from speed_shared import EMBEDDER, GENERATOR, chunks_of

from selfrag import Client
from selfrag.frontends.messages import to_json

VERIFIED = "selfrag, verified"
_RIVALS = {"Haystack, plain": "speed_haystack.py", "LangGraph, Self-RAG": "speed_langgraph.py"}
_FIGURES = ("accuracy", "wrong", "f1", "answers_cited")
_FIRST_QUESTION = "What is the first of these documents about?"
_REST_SECONDS = 0.3  # For the last system's threads to stop spinning.

System = Callable[[str], dict]


def main(folder: Path, scorer: Path, rows: int) -> None:
    questions = read_rows(folder / "questions.jsonl")[:rows]
    if any(row.get("choices") or row.get("history") for row in questions):
        raise SystemExit("the rivals take a question alone; choose a set with no choices and no history")
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        work, chunks = Path(name), chunks_of(read_rows(folder / "corpus.jsonl"))
        # The rivals start first, so that a missing library shows at once.
        rivals = {system: stack.enter_context(_rival(script, chunks)) for system, script in _RIVALS.items()}
        results = _in_turns(stack.enter_context(_ours(folder / "corpus.jsonl", work)) | rivals, questions)
        ours, table = mean(answer["seconds"] for answer in results[VERIFIED]), []
        for system, answers in results.items():
            output = write_rows(work / "output.jsonl", answers)
            command = [sys.executable, scorer, "answers", folder / "questions.jsonl", output, str(rows)]
            score = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            seconds = [answer["seconds"] for answer in answers]
            times = mean(seconds), median(seconds), percentile(seconds, 0.95), ours / mean(seconds)
            table.append([system, *(f"{value:.2f}" for value in times), *map(score.get, _FIGURES)])
    print(f"{len(questions)} questions of {folder.name}, with {GENERATOR} and {EMBEDDER}.\n")
    times = ["Mean s", "Median s", "p95 s", "selfrag's share of its time"]
    print_table(["System", *times, "Accuracy", "Wrong", "F1", "Cited"], table)


def _in_turns(systems: dict[str, System], questions: list[dict]) -> dict[str, list[dict]]:
    results: dict[str, list[dict]] = {name: [] for name in systems}
    for row in questions:
        for name, answer in systems.items():
            time.sleep(_REST_SECONDS)
            started = time.perf_counter()
            result = answer(row["question"])
            results[name].append(result | {"id": row["id"], "seconds": time.perf_counter() - started})
    return results


@contextmanager
def _ours(corpus: Path, work: Path) -> Iterator[dict[str, System]]:
    with (
        serve(SELFRAG_DATA_DIR=str(work / "data"), SELFRAG_RETRIEVAL__CACHE_SIZE="0") as server,
        Client(server.address) as client,
    ):
        selfrag("ingest", corpus, "--server", server.address)
        client.answer(_FIRST_QUESTION)
        yield {
            VERIFIED: lambda question: to_json(client.answer(question)),
            "selfrag, `--plain`": lambda question: to_json(client.answer(question, plain=True)),
        }


@contextmanager
def _rival(script: str, chunks: list[str]) -> Iterator[System]:
    command = [sys.executable, Path(__file__).with_name(script)]
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def send(message: object) -> None:
            with suppress(BrokenPipeError):
                process.stdin.write(f"{json.dumps(message)}\n".encode())

        def answer(question: str) -> dict:
            send(question)
            if not (line := process.stdout.readline()):
                raise SystemExit(f"{script} failed; it needs `pip install -e '.[bench]'`")
            return json.loads(line)

        send(chunks)
        answer(_FIRST_QUESTION)
        yield answer
