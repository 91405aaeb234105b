"""Runs two rounds of `selfrag finetune improve`, and measures each model on articles that it never saw.

    python benchmarks/finetune_loop.py TRAINING_SET TEST_SET --work FOLDER

Each set is a folder with corpus.jsonl and questions.jsonl. Run it again to resume. docs/benchmarks.md
describes the stages.
"""

import argparse
import json
import os
import random
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from finetune_probe import WAYS, measure, print_results
from finetune_split import split
from harness import SELFRAG, print_table, read_rows, selfrag, serve, write_rows

from selfrag import Client
from selfrag.evaluation.grading import is_correct
from selfrag.evaluation.question_files import read_questions
from selfrag.finetune.training.files import write_json

# A measurement is named for its model and its way of answering.
MEASURED = ("base-plain", "base-critics", "first-paper", "first-critics", "second-paper", "second-critics")
STAGES = ("split", "first", "traffic", "second", *MEASURED, "time")
REFUSED = 3
_TIMED_QUESTIONS = 15


class Loop:
    """Each stage returns its figures."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.work = options.work.resolve()

    def run(self, stage: str) -> dict:
        if stage not in MEASURED:
            return getattr(self, stage)()
        model, way = stage.split("-")
        with self._client(model, "held-out") as client:
            return measure(client, way, self.work / "held-out.jsonl", self.work / f"{stage}.jsonl")

    def split(self) -> dict:
        options = self.options
        sizes = {name: getattr(options, name) for name in ("pairs", "traffic", "questions")}
        figures = split(options.train, options.test, self.work, **sizes)
        sources = {
            "train": [options.train / "corpus.jsonl", *options.documents],
            "held-out": [self.work / "held-out-corpus.jsonl"],
        }
        for collection, paths in sources.items():
            selfrag("ingest", *paths, "--collection", collection, **self._variables(collection, "base"))
        return figures

    def first(self) -> dict:
        flags = ("--questions", self.work / "pairs.jsonl", "--generate", self.options.generate)
        return self._improve("first", self._variables("train", "base"), *flags)

    def traffic(self) -> dict:
        with self._client("first", "train") as client:
            pairs, unhelpful = read_questions(self.work / "traffic.jsonl"), 0
            for pair in pairs:
                # With this key, a resumed stage gets the recorded answer.
                answer = client.answer(pair.question, idempotency_key=pair.id)
                # The gold answers stand in for users, who rate an answer and never supply one.
                if not (is_correct(answer.text, pair.answers) if answer.segments else not pair.answers):
                    client.send_feedback(answer.request_id, helpful=False)
                    unhelpful += 1
        return {"requests": len(pairs), "unhelpful": unhelpful}

    def second(self) -> dict:
        # Some of the first data goes in again, so that a small curated set does not undo it.
        rows = read_rows(self.work / "first" / "annotated.jsonl")
        asked = sorted({row["instruction"] for row in rows})
        again = set(random.Random(0).sample(asked, min(len(asked), self.options.traffic)))
        replayed = write_rows(self.work / "replayed.jsonl", [r for r in rows if r["instruction"] in again])
        # The relay sends an event only once and the broker is temporary, so each try uses a fresh copy.
        shutil.rmtree(self.work / "curation-data", ignore_errors=True)
        shutil.copytree(self.work / "train-data", self.work / "curation-data")
        with self._broker() as kafka:
            variables = (
                self._variables("curation", "first") | kafka | {"SELFRAG_FINETUNE__NAME_MODEL": "none"}
            )
            return self._improve("second", variables, "--examples", replayed)

    def time(self) -> dict:
        """Time the first model's own tokens beside the base model's prompted judgments."""
        rows, pairs = [], read_questions(self.work / "held-out.jsonl")[:_TIMED_QUESTIONS]
        for model in ("base", "first"):
            with self._client(model, "held-out") as client:
                for way in ("paper", "critics"):
                    started = time.perf_counter()
                    read = fmean(
                        client.answer(pair.question, **WAYS[way]).usage.input_tokens for pair in pairs
                    )
                    rows.append(
                        (f"{model}-{way}", f"{(time.perf_counter() - started) / len(pairs):.2f}", round(read))
                    )
        return {"rows": rows}

    def _improve(self, name: str, variables: dict[str, str], *flags: object) -> dict:
        command = [
            SELFRAG,
            "finetune",
            "improve",
            "--work",
            self.work / name,
            "--collection",
            "train",
            "--json",
        ]
        command += [
            "--held-out",
            self.work / "gate.jsonl",
            "--min-examples",
            1,
            "--epochs",
            self.options.epochs,
            *flags,
        ]
        done = subprocess.run(
            list(map(str, command)), env=os.environ | variables, stdout=subprocess.PIPE, check=False
        )
        # A model that the gate refuses is measured all the same.
        if done.returncode != REFUSED:
            done.check_returncode()
        return json.loads(done.stdout)

    @contextmanager
    def _client(self, model: str, collection: str) -> Iterator[Client]:
        with (
            serve("--no-console", **self._variables(collection, model)) as served,
            Client(served.address, collection=collection) as client,
        ):
            yield client

    def _variables(self, data: str, model: str) -> dict[str, str]:
        generator = self.options.base if model == "base" else str(self.work / model / model)
        return {"SELFRAG_DATA_DIR": str(self.work / f"{data}-data"), "SELFRAG_GENERATION__MODEL": generator}

    @contextmanager
    def _broker(self) -> Iterator[dict[str, str]]:
        topic = {"SELFRAG_KAFKA__TOPIC": f"selfrag.loop.{secrets.token_hex(4)}"}
        if self.options.kafka:
            yield self.options.kafka | topic
            return
        sys.path.append(str(Path(__file__).parents[1]))
        from tests.support.kafka_server import running_kafka

        with running_kafka() as [broker]:
            yield topic | {"SELFRAG_KAFKA__BROKERS": broker.address}


def main(options: argparse.Namespace) -> None:
    # The loop's traffic must not reach a real deployment's tables, index or generator.
    outer = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("SELFRAG_")}
    kept = ("SELFRAG_MODELS_", "SELFRAG_CRITIQUE_", "SELFRAG_FINETUNE__SUPPORTED_SHARE")
    os.environ.update({name: value for name, value in outer.items() if name.startswith(kept)})
    kafka = {name: value for name, value in outer.items() if name.startswith("SELFRAG_KAFKA_")}

    path = options.work / "report.json"
    asked = {name: str(value) for name, value in vars(options).items() if name not in ("work", "stages")}
    report = (
        json.loads(path.read_bytes()) if path.exists() else {"version": 1, "options": asked, "stages": {}}
    )
    if report["options"] != asked:
        raise SystemExit(f"error: {options.work} was begun with other options; choose another --work")
    options.kafka = kafka if kafka.get("SELFRAG_KAFKA__BROKERS") else {}
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.stages:
        if name not in report["stages"]:
            print(f"Stage: {name}", file=sys.stderr, flush=True)
            started = time.perf_counter()
            found = Loop(options).run(name)
            report["stages"][name] = found | {"stage_seconds": round(time.perf_counter() - started)}
            write_json(path, report)
    print_results(options.work, [name for name in MEASURED if name in report["stages"]])
    if "time" in report["stages"]:
        print()
        print_table(("Run", "Seconds an answer", "Tokens read"), report["stages"]["time"]["rows"])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument(
        "--work", type=Path, required=True, help="the folder for data, models and report.json"
    )
    parser.add_argument("--base", default="google/flan-t5-base", help="the model to train")
    parser.add_argument("--documents", type=Path, nargs="*", default=[], help="more files to train on")
    parser.add_argument("--pairs", type=int, default=400, help="labelled questions to annotate")
    parser.add_argument("--generate", type=int, default=100, help="questions to write from the documents")
    parser.add_argument("--traffic", type=int, default=150, help="questions to ask the first model")
    parser.add_argument("--questions", type=int, default=300, help="held-out questions for each model")
    parser.add_argument("--epochs", type=float, default=2, help="in each round")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES, help="run only these")
    options = parser.parse_args()
    for folder in (options.train, options.test):
        for name in ("corpus.jsonl", "questions.jsonl"):
            if not (folder / name).is_file():
                parser.error(f"{folder} has no {name}")
    return options


if __name__ == "__main__":
    try:
        main(parse())
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)  # The command has said why.
