"""Asks a gateway held-out questions, and scores its answers."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from selfrag.client import Client
from selfrag.finetune.training.files import Pair, Row
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED

# A whole passage holds the answer somewhere, and is still no answer.
_LEADING_WORDS = 20
_ARTICLES = {"a", "an", "the"}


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


def ask(client: Client, pair: Pair, policy: str | Policy = "") -> Result:
    started = time.perf_counter()
    answer = client.scoped(purpose="PURPOSE_FINETUNE").answer(pair.question, policy=policy, explain=True)
    seconds, abstained = time.perf_counter() - started, answer.outcome == OUTCOME_ABSTAINED
    models = {entry.step.generator.model or entry.step.candidate.model for entry in answer.trace} - {""}
    correct = not abstained and is_correct(answer.text, pair.answers)
    return Result(
        pair.id, answer.request_id, bool(pair.answers), abstained, correct, seconds, tuple(sorted(models))
    )


def is_correct(text: str, answers: Sequence[str]) -> bool:
    """Whether one of the answers is among the first words. Yes and no must come first."""
    said = _normalised(text)[:_LEADING_WORDS]
    for gold in filter(None, map(_normalised, answers)):
        starts = [0] if gold in (["yes"], ["no"]) else range(len(said))
        if any(said[at : at + len(gold)] == gold for at in starts):
            return True
    return False


def figures(results: Sequence[Result]) -> Row:
    answerable = [each for each in results if each.answerable]
    seconds = sorted(each.seconds for each in results)
    return {
        "questions": len(results),
        "answerable": len(answerable),
        "accuracy": fmean(each.correct for each in answerable) if answerable else None,
        "wrong": fmean(each.wrong for each in results),
        # Refusing an unanswerable question is right, so it must not count against a model.
        "abstentions": fmean(each.abstained for each in answerable) if answerable else None,
        "median_seconds": median(seconds),
        "p95_seconds": seconds[math.ceil(0.95 * len(seconds)) - 1],
    }


def _normalised(text: str) -> list[str]:
    ungrouped = re.sub(r"(\d),(?=\d{3}(?!\w))", r"\1", text.casefold())
    found = re.findall(r"\d+\.\d+|\w+", ungrouped)
    return [word for word in found if word not in _ARTICLES] or found
