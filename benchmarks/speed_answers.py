"""Seconds an answer, and quality, for selfrag and two rivals on the same weights, chunks and questions.

Each system has the machine to itself, and answers one question at a time. Loading, indexing and a
first answer are not timed. selfrag's times include gRPC and the audit log, and its search cache is off.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

from harness import percentile, print_table, read_rows, selfrag, serve, write_rows
from speed_shared import EMBEDDER, GENERATOR, chunks_of, timed

from selfrag import Client
from selfrag.cli.shared import to_json

VERIFIED = "selfrag, verified"
_RIVALS = {"Haystack, plain": "speed_haystack.py", "LangGraph, Self-RAG": "speed_langgraph.py"}
_FIGURES = ("accuracy", "wrong", "f1", "answers_cited")


def main(folder: Path, scorer: Path, rows: int) -> None:
    questions = read_rows(folder / "questions.jsonl")[:rows]
    if any(row.get("choices") or row.get("history") for row in questions):
        raise SystemExit("the rivals take a question alone; choose a set with no choices and no history")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        job = {"chunks": chunks_of(read_rows(folder / "corpus.jsonl")), "questions": questions}
        # The rivals go first, so that a missing library shows at once.
        rivals = {system: _rival(script, job) for system, script in _RIVALS.items()}
        results = _ours(folder / "corpus.jsonl", questions, work) | rivals
        ours, table = mean(each["seconds"] for each in results[VERIFIED]), []
        for system, answers in results.items():
            output = write_rows(work / "output.jsonl", answers)
            command = [sys.executable, scorer, "answers", folder / "questions.jsonl", output, str(rows)]
            score = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            seconds = [each["seconds"] for each in answers]
            times = mean(seconds), median(seconds), percentile(seconds, 0.95), ours / mean(seconds)
            table.append([system, *(f"{each:.2f}" for each in times), *map(score.get, _FIGURES)])
    print(f"{len(questions)} questions of {folder.name}, with {GENERATOR} and {EMBEDDER}.\n")
    times = ["Mean s", "Median s", "p95 s", "selfrag's share of its time"]
    print_table(["System", *times, "Accuracy", "Wrong", "F1", "Cited"], table)


def _ours(corpus: Path, questions: list[dict], work: Path) -> dict[str, list[dict]]:
    with (
        serve(SELFRAG_DATA_DIR=str(work / "data"), SELFRAG_RETRIEVAL__CACHE_SIZE="0") as server,
        Client(server.address) as client,
    ):
        selfrag("ingest", corpus, "--server", server.address)
        return {
            VERIFIED: timed(lambda question: to_json(client.answer(question)), questions),
            "selfrag, `--plain`": timed(
                lambda question: to_json(client.answer(question, plain=True)), questions
            ),
        }


def _rival(script: str, job: dict) -> list[dict]:
    command = [sys.executable, Path(__file__).with_name(script)]
    done = subprocess.run(command, input=json.dumps(job).encode(), stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise SystemExit(f"{script} failed; it needs `pip install -e '.[bench]'`")
    return json.loads(done.stdout.splitlines()[-1])
