"""The stages of `selfrag finetune improve`, in one folder from which a stopped run carries on."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from selfrag.algorithm import tokens
from selfrag.client import Client
from selfrag.errors import InvalidInputError, PreconditionError
from selfrag.evaluation.question_files import read_questions
from selfrag.finetune.examples import is_held_out
from selfrag.finetune.training import annotation, gate
from selfrag.finetune.training.encoding import MARKER
from selfrag.finetune.training.files import Row, describe_file, read_rows, write_json, write_rows
from selfrag.finetune.training.questions import Complete, choose_sources, write_question
from selfrag.runtime.progress import with_progress
from selfrag.text.words import words

FORMAT = 1
_HELD_OUT_SHARE = 0.2
_AGREEMENT_QUESTIONS = 20
# The mean difference in IsSup between training and serving that rounding to int8 can explain.
_MOST_GAP = 0.1
_ANNOTATION = annotation.Options(passages=4, irrelevant=0.6, unsupported=0.8, restricted=False)
# The two gateways differ in more than their generators, and one has live traffic, so times are only reported.
_MARGINS = gate.Margins(latency=None)
_PARAGRAPH = re.compile(f"{tokens.PARAGRAPH}.*?{tokens.END_PARAGRAPH}", re.DOTALL)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    base: str
    questions: Path | None = None
    held_out: Path | None = None
    examples: Sequence[Path] = ()
    generate: int = 0
    epochs: float = 2
    min_examples: int = 100


@dataclass(frozen=True)
class Deployment:
    """What the stages need from outside this package."""

    client: Client
    curate: Callable[[Path], Row]
    """Catches up with the audit stream, exports to a file, and returns the card."""
    question_writer: Callable[[], AbstractContextManager[Complete]]
    train: Callable[[Plan, Sequence[Path], Path], Row]
    serving: Callable[[Path], AbstractContextManager[Client]]
    """A gateway to the same documents, critics and record, with a checkpoint as its generator."""
    precision: str = "int8"
    """That gateway's, for its generator."""


class Improvement:
    def __init__(self, deployment: Deployment, plan: Plan, work: Path) -> None:
        self._deployment, self._plan, self._work = deployment, plan, work
        self.checkpoint = work / work.resolve().name
        """It is named after the folder, because that name goes on the record with each answer."""
        files = {"questions": [plan.questions], "held_out": [plan.held_out], "examples": plan.examples}
        self._options = {name: [describe_file(p) for p in paths if p] for name, paths in files.items()} | {
            "base": plan.base,
            "generate": plan.generate,
            "epochs": plan.epochs,
            "scope": [deployment.client.scope.tenant, deployment.client.scope.collection],
        }

    def run(self) -> Row:
        """Return each stage's figures."""
        path = self._work / "improve.json"
        state = {"version": FORMAT, "options": self._options, "stages": {}}
        if path.exists() and (state := json.loads(path.read_bytes())).get("options") != self._options:
            raise InvalidInputError(f"{self._work} was begun with other options; choose another --work")
        stages = {"data": self._data, "annotate": self._annotate, "train": self._train, "gate": self._gate}
        done: Row = state["stages"]  # type: ignore[assignment]
        for number, (name, stage) in enumerate(stages.items(), 1):
            if name not in done:
                logger.info("Stage %d of %d: %s", number, len(stages), name)
                done[name] = stage()
                write_json(path, state)
        return done

    def _data(self) -> Row:
        """Gather the examples and the gate's questions. No question is in both."""
        plan, work = self._plan, self._work
        card = self._deployment.curate(work / "curated.jsonl")
        pairs = _by_question([*self._generated(), *_read(plan.questions)])
        if plan.held_out:
            held_out = _by_question(_read(plan.held_out))
        else:
            held_out = {key: row for key, row in pairs.items() if is_held_out(key, _HELD_OUT_SHARE)}
            held_out |= _by_question(_reviewers_answers(work / "curated.held-out.jsonl"))
        pairs = {key: row for key, row in pairs.items() if key not in held_out}
        examples = [
            row
            for path in (work / "curated.jsonl", *plan.examples)
            for _, row in read_rows(path, {"instruction": str, "output": str})
            if _key(row["instruction"]) not in held_out
        ]
        least_asked = max(1, round(plan.min_examples * _HELD_OUT_SHARE))
        if len(pairs) + len(examples) < plan.min_examples or len(held_out) < least_asked:
            raise PreconditionError(
                f"there is too little data: {len(pairs) + len(examples)} examples and questions "
                "to train on, "
                f"of {plan.min_examples} needed, and {len(held_out)} questions for the gate, "
                f"of {least_asked}. Add --generate 400 to have questions written from the collection, "
                "or give your own with --questions"
            )
        for name, rows in (
            ("pairs", pairs.values()),
            ("held-out", held_out.values()),
            ("examples", examples),
        ):
            write_rows(work / f"{name}.jsonl", rows)
        generated = sum(row.get("labelled_by") == "model" for row in held_out.values())
        counts = {"pairs": len(pairs), "examples": len(examples), "held_out": len(held_out)}
        return counts | {"held_out_generated": generated, "curated": card}

    def _generated(self) -> list[Row]:
        path = self._work / f"generated-{self._plan.generate}.jsonl"
        if not self._plan.generate:
            return []
        if not path.exists():
            sources = choose_sources(self._deployment.client, self._plan.generate)
            with self._deployment.question_writer() as complete:
                rows = [write_question(source, complete) for source in with_progress(sources, "Wrote")]
            write_rows(path, filter(None, rows))
        return [row for _, row in read_rows(path, {"question": str})]

    def _annotate(self) -> Row:
        pairs, out = self._work / "pairs.jsonl", self._work / "annotated.jsonl"
        if not pairs.stat().st_size:
            write_rows(out, [])
            return {"examples": 0}
        return annotation.annotate(self._deployment.client, pairs, out, _ANNOTATION)

    def _train(self) -> Row:
        data = [self._work / "annotated.jsonl", self._work / "examples.jsonl"]
        if (count := sum(1 for path in data for _ in read_rows(path, {}))) < self._plan.min_examples:
            raise PreconditionError(
                f"there is too little data: annotation left {count} examples, of {self._plan.min_examples} "
                "needed; check that documents which everyone may read hold the answers"
            )
        return self._deployment.train(self._plan, data, self.checkpoint)

    def _gate(self) -> Row:
        from selfrag.finetune.training.agreement import agreement

        questions = self._work / "held-out.jsonl"
        sample = [pair.question for pair in read_questions(questions)[:_AGREEMENT_QUESTIONS]]
        with self._deployment.serving(self.checkpoint) as candidate:
            agreed = agreement(candidate, self.checkpoint, sample)
            if (agreed["mean_gap"] or 0) > _MOST_GAP:
                raise PreconditionError(
                    f"the checkpoint's IsSup differs by {agreed['mean_gap']:.2f} on average between training "
                    "and serving; run this again, and serve it, with SELFRAG_GENERATION__PRECISION=float32"
                )
            report = gate.compare(
                self._deployment.client, candidate, questions, self._work / "gate.json", _MARGINS
            )
        return {name: value for name, value in report.items() if name != "results"} | {
            "agreement": agreed,
            "precision": self._deployment.precision,
        }


def _read(path: Path | None) -> Iterator[Row]:
    """Examples have no layout for choices or history, so such questions are left out."""
    for pair in read_questions(path) if path else ():
        if not (pair.choices or pair.history):
            yield {
                "question": pair.question,
                "answers": pair.answers,
                "gold_ids": pair.gold_ids,
                "long": pair.long,
            }


def _reviewers_answers(path: Path) -> Iterator[Row]:
    for _, row in read_rows(path, {"instruction": str, "output": str}):
        if row.get("labelled_by") == "reviewer" and row.get("kind") != "fault":
            answer = " ".join(MARKER.sub(" ", _PARAGRAPH.sub("", row["output"])).split())
            yield {"question": row["instruction"], "answers": [answer], "long": True}


def _by_question(rows: Iterable[Row]) -> dict[str, Row]:
    return {_key(row["question"]): row for row in rows}


def _key(question: str) -> str:
    return " ".join(words(question))
