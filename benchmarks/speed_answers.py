"""Seconds an answer, and quality, for selfrag and its rivals on the same weights, chunks and questions.

The systems take turns on each question, so that a machine whose speed drifts slows them all alike.
Loading, indexing and a first answer are not timed. selfrag's times include gRPC and the audit log.
Its search cache is off, but its critics keep the embeddings of the sentences that they have read.
"""

import json
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from statistics import mean, median

from harness import format_number, percentile, print_table, read_rows, selfrag
from speed_profile import Profile
from speed_shared import EMBEDDER, GENERATOR, SETTINGS, chunks_in
from workplace import COLLECTIONS

from selfrag import Client
from selfrag.app.embedded import in_background
from selfrag.app.wiring import run
from selfrag.frontends.messages import to_json

VERIFIED = "selfrag, verified"
RIVALS = {
    "transformers": "transformers, plain",
    "haystack": "Haystack, plain",
    "langgraph": "LangGraph, Self-RAG",
}
# For each of the scorer's kinds of set.
_FIGURES = {
    "answers": {"accuracy": "Accuracy", "wrong": "Wrong", "f1": "F1", "answers_cited": "Cited"},
    "points": {"complete": "Complete", "partial": "Partial", "wrong": "Wrong"},
}
_FIRST_QUESTION = "What is the first of these documents about?"
_REST_SECONDS = 0.3  # For the last system's threads to stop spinning.

System = Callable[[str], dict]


def main(folder: Path, scorer: Path, rows: int, rivals: list[str], collection: str | None) -> None:
    questions = read_rows(folder / "questions.jsonl")
    if collection:
        kind, documents = "points", folder.parent / COLLECTIONS[collection]
        questions = [row for row in questions if row["collection"] == collection]
        # They are in order of kind, so the first few would be no fair sample.
        questions = (
            [questions[at * len(questions) // rows] for at in range(rows)]
            if rows < len(questions)
            else questions
        )
    else:
        kind, documents, questions = "answers", folder / "corpus.jsonl", questions[:rows]
    if not (questions and documents.exists()):
        raise SystemExit("give a set with a corpus.jsonl, or the workplace set and its --collection")
    if any(row.get("choices") or row.get("history") for row in questions):
        raise SystemExit("the rivals take a question alone; choose a set with no choices and no history")
    profile, chunks = Profile(), chunks_in(documents)
    with ExitStack() as stack:
        # The rivals start first, so that a missing library shows at once.
        others = {RIVALS[name]: stack.enter_context(_rival(f"speed_{name}.py", chunks)) for name in rivals}
        results = _in_turns(stack.enter_context(_ours(documents, profile)) | others, questions)

    score, figures = runpy.run_path(str(scorer))["score"], _FIGURES[kind]
    ours, table = mean(answer["seconds"] for answer in results[VERIFIED]), []
    for system, answers in results.items():
        seconds, scores = [answer["seconds"] for answer in answers], score(kind, questions, answers, folder)
        times = mean(seconds), median(seconds), percentile(seconds, 0.95), ours / mean(seconds)
        table.append([system, *map(format_number, (*times, *map(scores.get, figures)))])
    print(f"{len(questions)} questions of {collection or folder.name}, with {GENERATOR} and {EMBEDDER}.\n")
    print_table(
        ["System", "Mean s", "Median s", "p95 s", "selfrag's share of its time", *figures.values()], table
    )
    print("\nWhere the time of a verified answer goes:\n")
    profile.print(len(questions), ours * len(questions))


def _in_turns(systems: dict[str, System], questions: list[dict]) -> dict[str, list[dict]]:
    results: dict[str, list[dict]] = {name: [] for name in systems}
    for row in questions:
        for name, answer in systems.items():
            time.sleep(_REST_SECONDS)
            started = time.perf_counter()
            result = answer(row["question"])
            results[name].append(result | {"id": row["id"], "seconds": time.perf_counter() - started})
    return results


@asynccontextmanager
async def _serve(data: str) -> AsyncIterator[str]:
    """Run the services in this process, where their models can be profiled."""
    retrieval = SETTINGS.retrieval.model_copy(update={"cache_size": 0})
    changes = {"data_dir": Path(data), "listen": "127.0.0.1:0", "health_listen": None, "retrieval": retrieval}
    async with run(SETTINGS.model_copy(update=changes)) as running:
        await running.warm()
        yield running.address


@contextmanager
def _ours(documents: Path, profile: Profile) -> Iterator[dict[str, System]]:
    with (
        tempfile.TemporaryDirectory() as data,
        in_background(_serve(data)) as address,
        Client(address) as client,
    ):

        def verified(question: str) -> dict:
            with profile.recording():
                return to_json(client.answer(question))

        selfrag("ingest", documents, "--server", address)
        client.answer(_FIRST_QUESTION)
        yield {
            VERIFIED: verified,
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
