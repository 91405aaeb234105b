"""Asks a gateway held-out questions, and scores its answers."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from selfrag.client import Client
from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.finetune.training.files import Row
from selfrag.text.answers import join_segments
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED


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

    @property
    def wrong(self) -> bool:
        return not (self.abstained or self.correct)


def ask(client: Client, pair: LabelledQuestion, policy: str | Policy = "") -> Result:
    started = time.perf_counter()
    answer = client.scoped(purpose="PURPOSE_FINETUNE").answer(
        pair.question, history=pair.history, choices=pair.choices, policy=policy, explain=True
    )
    seconds, abstained = time.perf_counter() - started, answer.outcome == OUTCOME_ABSTAINED
    models = {entry.step.generator.model or entry.step.candidate.model for entry in answer.trace} - {""}
    correct = not abstained and pair.is_answered_by(join_segments(answer.segments))
    return Result(
        pair.id, answer.request_id, bool(pair.answers), abstained, correct, seconds, tuple(sorted(models))
    )


def figures(results: Sequence[Result]) -> Row:
    answerable = [result for result in results if result.answerable]
    seconds = sorted(result.seconds for result in results)
    return {
        "questions": len(results),
        "answerable": len(answerable),
        "accuracy": fmean(result.correct for result in answerable) if answerable else None,
        "wrong": fmean(result.wrong for result in results),
        # Refusing an unanswerable question is right, so it must not count against a model.
        "abstentions": fmean(result.abstained for result in answerable) if answerable else None,
        "median_seconds": median(seconds),
        "p95_seconds": seconds[math.ceil(0.95 * len(seconds)) - 1],
    }
