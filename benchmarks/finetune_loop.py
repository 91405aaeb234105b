"""Runs the whole fine-tuning loop on a folder with corpus.jsonl and questions.jsonl.

See docs/guides/fine-tuning.md.

    python benchmarks/finetune_loop.py SET --work FOLDER

Run it again to resume: a stage that has finished is skipped.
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
from contextlib import ExitStack, contextmanager
from pathlib import Path

from finetune_probe import probe
from finetune_split import split
from harness import SELFRAG, read_rows, selfrag, serve, write_rows

from selfrag import Client
from selfrag.evaluation.grading import is_correct
from selfrag.evaluation.question_files import read_questions
from selfrag.finetune.training.files import write_json
from selfrag.finetune.training.scoring import ask, figures

STAGES = ("split", "annotate", "first", "traffic", "curate", "second", "gate", "base", "probe")
REFUSED = 3


class Loop:
    """Each stage returns its figures."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.work = options.work.resolve()

    def split(self) -> dict:
        names = ("pairs", "traffic", "questions", "unanswerable")
        return split(self.options.set, self.work, **{name: getattr(self.options, name) for name in names})

    def annotate(self) -> dict:
        self._ingest("other", "train")
        flags = ("--collection", "train", "--passages", 4, "--unsupported", 1, "--irrelevant", 0.3)
        files = (self.work / "pairs.jsonl", "--out", self.work / "annotated.jsonl")
        return self._finetune("other", "annotate", *files, *flags)

    def first(self) -> dict:
        return self._train("first", self.options.base, self.options.learning_rate, "annotated.jsonl")

    def traffic(self) -> dict:
        self._ingest("main", "train")
        with self._serve("main", self.work / "first") as server, Client(server, collection="train") as client:
            pairs, unhelpful = read_questions(self.work / "traffic.jsonl"), 0
            for pair in pairs:
                # With this key, a resumed stage gets the recorded answer.
                answer = client.answer(pair.question, idempotency_key=pair.id)
                # The gold answers stand in for users, who rate an answer and never supply one.
                if not (is_correct(answer.text, pair.answers) if answer.segments else not pair.answers):
                    client.send_feedback(answer.request_id, helpful=False)
                    unhelpful += 1
        return {"requests": len(pairs), "unhelpful": unhelpful}

    def curate(self) -> dict:
        # The relay sends an event only once and the broker is temporary, so each try uses a fresh copy.
        shutil.rmtree(self.work / "curation-data", ignore_errors=True)
        shutil.copytree(self.work / "main-data", self.work / "curation-data")
        with ExitStack() as stack:
            kafka = stack.enter_context(self._broker())
            server = stack.enter_context(self._serve("curation", self.work / "first", **kafka))
            teacher = stack.enter_context(self._serve("other", self.options.teacher))
            flags = ("--server", server, "--teacher", teacher)
            curated = self._finetune(
                "curation", "curate", *flags, **kafka, SELFRAG_FINETUNE__NAME_MODEL="none"
            )
        return curated | {"card": self._finetune("curation", "export", "--out", self.work / "curated.jsonl")}

    def second(self) -> dict:
        # Some of the first data goes in again, so that a small curated set does not undo it.
        rows = read_rows(self.work / "annotated.jsonl")
        asked = sorted({row["instruction"] for row in rows})
        again = set(random.Random(0).sample(asked, min(len(asked), self.options.traffic)))
        write_rows(self.work / "replayed.jsonl", [row for row in rows if row["instruction"] in again])
        rate = self.options.learning_rate / 4
        return self._train("second", self.work / "first", rate, "curated.jsonl", "replayed.jsonl")

    def gate(self) -> dict:
        report = self.work / "gate.json"
        for data in ("main", "other"):
            self._ingest(data, "held-out")
        with (
            self._serve("main", self.work / "first") as old,
            self._serve("other", self.work / "second") as new,
        ):
            command = [SELFRAG, "finetune", "gate", self.work / "held-out.jsonl", "--out", report]
            command += ["--server", old, "--candidate", new, "--collection", "held-out"]
            if (done := subprocess.run(command, stdout=sys.stderr, check=False)).returncode != REFUSED:
                done.check_returncode()
        return {name: value for name, value in json.loads(report.read_bytes()).items() if name != "results"}

    def base(self) -> dict:
        with (
            self._serve("main", self.options.base) as server,
            Client(server, collection="held-out") as client,
        ):
            return figures([ask(client, pair) for pair in read_questions(self.work / "held-out.jsonl")])

    def probe(self) -> dict:
        found, rows = {}, read_rows(self.work / "held-out.jsonl")[: self.options.probes]
        for name in ("first", "second"):
            with (
                self._serve("main", self.work / name) as server,
                Client(server, collection="held-out") as client,
            ):
                found[name] = probe(client, rows)
        return found

    def _train(self, name: str, base: object, rate: float, *data: str) -> dict:
        options = self.options
        files = ("--base", base, "--out", self.work / name)
        schedule = ("--learning-rate", rate, "--epochs", options.epochs)
        sizes = ("--batch-size", 4, "--lora-rank", options.lora_rank, "--precision", options.precision)
        layout = ("--max-tokens", 512, "--share-prefixes", "--leading-space")
        paths = (self.work / file for file in data)
        return self._finetune("main", "train", *paths, *files, *schedule, *sizes, *layout)

    def _finetune(self, data: str, *arguments: object, **variables: str) -> dict:
        return json.loads(selfrag("finetune", *arguments, "--json", **self._data_dir(data), **variables))

    def _ingest(self, data: str, collection: str) -> None:
        corpus = self.work / f"{collection}-corpus.jsonl"
        selfrag("ingest", corpus, "--collection", collection, **self._data_dir(data))

    @contextmanager
    def _serve(self, data: str, model: object, **variables: str) -> Iterator[str]:
        variables |= {"SELFRAG_GENERATION__MODEL": str(model), **self._data_dir(data)}
        if model != self.options.teacher:
            # A quote would answer in the model's place, and hide what it gets wrong.
            variables["SELFRAG_POLICY__ALLOW_QUOTES"] = "false"
        with serve("--no-console", **variables) as served:
            yield served.address

    def _data_dir(self, data: str) -> dict[str, str]:
        """The "other" deployment serves the teacher, and then the candidate."""
        return {"SELFRAG_DATA_DIR": str(self.work / f"{data}-data")}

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
    os.environ.update(
        {k: v for k, v in outer.items() if k.startswith(("SELFRAG_MODELS_", "SELFRAG_CRITIQUE_"))}
    )
    kafka = {name: value for name, value in outer.items() if name.startswith("SELFRAG_KAFKA_")}

    path = options.work / "report.json"
    asked = {name: str(value) for name, value in vars(options).items() if name != "work"}
    report = (
        json.loads(path.read_bytes()) if path.exists() else {"version": 1, "options": asked, "stages": {}}
    )
    if report["options"] != asked:
        raise SystemExit(f"error: {options.work} was begun with other options; choose another --work")
    options.kafka = kafka if kafka.get("SELFRAG_KAFKA__BROKERS") else {}
    options.work.mkdir(parents=True, exist_ok=True)
    for name in STAGES:
        if name not in report["stages"]:
            print(f"Stage: {name}", file=sys.stderr, flush=True)
            started = time.perf_counter()
            found = getattr(Loop(options), name)()
            report["stages"][name] = found | {"stage_seconds": round(time.perf_counter() - started)}
            write_json(path, report)
    print(summary(report["stages"]))


def summary(stages: dict) -> str:
    def shown(value: float | None, count: object) -> str:
        return "-" if value is None else f"{value:.2f} ({count})"

    gate = stages["gate"]
    lines = ["| Model | Accuracy | Wrong | Abstentions | IsRel AUC | IsSup AUC | IsSup AUC, by the critic |"]
    lines.append("|---" * 7 + "|")
    for name, row in (("base", stages["base"]), ("first", gate["in_service"]), ("second", gate["candidate"])):
        cells = [shown(row["accuracy"], row["answerable"]), shown(row["wrong"], row["questions"])]
        cells.append(shown(row["abstentions"], row["answerable"]))
        probed = stages["probe"].get(name, {}).values()
        aucs = [shown(result["auc"], f"{result['good']} good, {result['bad']} bad") for result in probed]
        cells += aucs or ["-"] * 3
        lines.append(f"| {name} | {' | '.join(cells)} |")
    verdict = "passed" if gate["passed"] else f"refused: {'; '.join(gate['breaches'])}"
    seconds = ", ".join(f"{name} {stage['stage_seconds']}" for name, stage in stages.items())
    return "\n".join([*lines, "", f"The second model was {verdict}.", f"Seconds: {seconds}."])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("set", type=Path)
    parser.add_argument(
        "--work", type=Path, required=True, help="the folder for data, models and report.json"
    )
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="the model to train")
    parser.add_argument("--teacher", default="google/flan-t5-base", help="the generator for repairs")
    parser.add_argument("--pairs", type=int, default=600, help="questions to annotate")
    parser.add_argument("--unanswerable", type=float, default=0.1, help="their share with no answer")
    parser.add_argument("--traffic", type=int, default=60, help="questions to ask the first model")
    parser.add_argument("--questions", type=int, default=100, help="held-out questions for each model")
    parser.add_argument("--probes", type=int, default=80, help="how many of those measure IsRel and IsSup")
    parser.add_argument("--epochs", type=float, default=1, help="in each round")
    parser.add_argument(
        "--learning-rate", type=float, default=1e-3, help="a quarter of it in the second round"
    )
    parser.add_argument("--lora-rank", type=int, default=16, help="0 trains every weight")
    parser.add_argument(
        "--precision", choices=["float32", "bfloat16"], default="float32", help="for training"
    )
    options = parser.parse_args()
    for name in ("corpus.jsonl", "questions.jsonl"):
        if not (options.set / name).is_file():
            parser.error(f"{options.set} has no {name}")
    return options


if __name__ == "__main__":
    try:
        main(parse())
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)  # The command has said why.
