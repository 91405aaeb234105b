"""Asks a gateway held-out questions, and scores its answers."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from selfrag.client import Client
from selfrag.evaluation.grading import coverage
from selfrag.evaluation.intervals import Estimate, proportion_difference
from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.finetune.training.files import Row
from selfrag.text.answers import join_segments
from selfrag.v1.gateway_pb2 import AnswerResponse
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED

# A long answer is complete, or at least partial, when it covers this share of a gold answer's words.
_COMPLETE = 0.7
_PARTIAL = 0.3


@dataclass(frozen=True)
class Result:
    id: str
    request_id: str
    answerable: bool
    abstained: bool
    correct: bool
    seconds: float
    models: tuple[str, ...]
    """The generators on the answer's record."""
    partial: bool = False
    """A long answer that is neither complete nor wrong."""

    @property
    def wrong(self) -> bool:
        return not (self.abstained or self.correct or self.partial)


def ask(client: Client, pair: LabelledQuestion, policy: str | Policy = "") -> Result:
    started = time.perf_counter()
    answer = client.scoped(purpose="PURPOSE_FINETUNE").answer(
        pair.question, history=pair.history, choices=pair.choices, policy=policy, explain=True
    )
    return graded(pair, answer, time.perf_counter() - started)


def graded(pair: LabelledQuestion, answer: AnswerResponse, seconds: float) -> Result:
    abstained = answer.outcome == OUTCOME_ABSTAINED
    models = {entry.step.generator.model or entry.step.candidate.model for entry in answer.trace} - {""}
    text = "" if abstained else join_segments(answer.segments)
    covered = coverage(text, pair.answers, pair.question) if pair.long else float(pair.is_answered_by(text))
    correct, partial = covered >= _COMPLETE, _PARTIAL <= covered < _COMPLETE
    named = tuple(sorted(models))
    return Result(pair.id, answer.request_id, bool(pair.answers), abstained, correct, seconds, named, partial)


def changes(before: Sequence[Result], after: Sequence[Result]) -> dict[str, Estimate]:
    """How far each share rose on the same questions, with its 95% interval."""
    old, new = _outcomes(before), _outcomes(after)
    return {name: proportion_difference(new[name], old[name]) for name in old if old[name]}


def _outcomes(results: Sequence[Result]) -> dict[str, list[bool]]:
    answerable = [result for result in results if result.answerable]
    return {
        "accuracy": [result.correct for result in answerable],
        "wrong": [result.wrong for result in results],
        # Refusing an unanswerable question is right, so it must not count against a model.
        "abstentions": [result.abstained for result in answerable],
    }


def figures(results: Sequence[Result]) -> Row:
    seconds = sorted(result.seconds for result in results)
    return {
        "questions": len(results),
        "answerable": sum(result.answerable for result in results),
        **{name: fmean(values) if values else None for name, values in _outcomes(results).items()},
        "median_seconds": median(seconds),
        "p95_seconds": seconds[math.ceil(0.95 * len(seconds)) - 1],
    }
