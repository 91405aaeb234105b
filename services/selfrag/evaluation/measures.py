"""What is measured of each answer, and how those values become figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from selfrag.evaluation import intervals
from selfrag.evaluation.answers import Grade, grade
from selfrag.evaluation.grading import f1
from selfrag.evaluation.intervals import Estimate, Statistic
from selfrag.evaluation.question_files import LabelledQuestion


@dataclass(frozen=True)
class Reply:
    """One system's answer to one question."""

    request_id: str
    text: str | None
    """None for an abstention."""
    cited: tuple[str, ...] | None
    """The document of each citation. None for a system that never cites."""
    found: tuple[str, ...]
    """The documents of the search's best passages."""
    retrieved: bool
    input_tokens: int
    output_tokens: int
    seconds: float
    confidence: float | None


@dataclass(frozen=True)
class Measure:
    label: str
    value: Callable[[LabelledQuestion, Reply], float | None]
    """Returns None if the question does not count towards this measure."""
    statistic: Statistic | None = None
    """The statistic to bootstrap, or None if the measure is a proportion."""
    better: int = 0
    """1 if more is better, and -1 if less is."""
    digits: int = 2
    min_questions: int = 1
    """With fewer questions than this there is no figure."""


def _accuracy(pair: LabelledQuestion, reply: Reply) -> float | None:
    return grade(pair, reply.text) is Grade.RIGHT if pair.answers and not pair.long else None


def _wrong(pair: LabelledQuestion, reply: Reply) -> float | None:
    return None if pair.long else grade(pair, reply.text) is Grade.WRONG


def _citation_precision(pair: LabelledQuestion, reply: Reply) -> float | None:
    if not (pair.gold_ids and reply.cited):
        return None
    return sum(document in pair.gold_ids for document in reply.cited) / len(reply.cited)


def _citation_recall(pair: LabelledQuestion, reply: Reply) -> float | None:
    return None if reply.text is None or reply.cited is None else _recall(pair, reply.cited)


def _recall(pair: LabelledQuestion, documents: Sequence[str]) -> float | None:
    gold = set(pair.gold_ids)
    return len(gold.intersection(documents)) / len(gold) if gold else None


_P95 = partial(np.quantile, q=0.95)

MEASURES = {
    "accuracy": Measure("Accuracy", _accuracy, better=1),
    "wrong": Measure("Wrong answers", _wrong, better=-1),
    "coverage": Measure("Coverage", lambda _, reply: reply.text is not None),
    "abstains_when_answerable": Measure(
        "Abstains when answerable",
        lambda pair, reply: reply.text is None if pair.answers else None,
        better=-1,
    ),
    "abstains_when_unanswerable": Measure(
        "Abstains when unanswerable",
        lambda pair, reply: None if pair.answers else reply.text is None,
        better=1,
    ),
    "f1": Measure(
        "F1", lambda pair, reply: f1(reply.text or "", pair.answers) if pair.answers else None, better=1
    ),
    "citation_precision": Measure("Citation precision", _citation_precision, better=1),
    "citation_recall": Measure("Citation recall", _citation_recall, better=1),
    "recall_at_k": Measure("Recall@{k}", lambda pair, reply: _recall(pair, reply.found), better=1),
    "retrieval_rate": Measure("Retrieval rate", lambda _, reply: reply.retrieved),
    "input_tokens": Measure("Tokens read", lambda _, reply: reply.input_tokens, np.mean, -1, digits=0),
    "output_tokens": Measure("Tokens written", lambda _, reply: reply.output_tokens, np.mean, -1, digits=1),
    "median_seconds": Measure("Seconds, median", lambda _, reply: reply.seconds, np.median, -1),
    # With fewer than 75 answers, even the slowest is too likely to be below the true 95th percentile.
    "p95_seconds": Measure(
        "Seconds, 95th percentile", lambda _, reply: reply.seconds, _P95, -1, min_questions=75
    ),
}


def compare(
    measure: Measure, pairs: Sequence[LabelledQuestion], ours: Sequence[Reply], plain: Sequence[Reply]
) -> dict[str, Estimate | None]:
    """Each system's figure, and their difference on the questions that count for both."""
    first, second = (list(map(measure.value, pairs, replies)) for replies in (ours, plain))
    both = [
        (float(a), float(b)) for a, b in zip(first, second, strict=True) if a is not None and b is not None
    ]
    return {
        "self_rag": _estimate(measure, first),
        "plain": _estimate(measure, second),
        "difference": _difference(measure, both),
    }


def _estimate(measure: Measure, values: Sequence[float | None]) -> Estimate | None:
    counted = [float(value) for value in values if value is not None]
    if len(counted) < measure.min_questions:
        return None
    if measure.statistic:
        return intervals.bootstrap(measure.statistic, counted)
    return intervals.proportion(counted)


def _difference(measure: Measure, both: Sequence[tuple[float, float]]) -> Estimate | None:
    if len(both) < measure.min_questions:
        return None
    ours, plain = zip(*both, strict=True)
    if measure.statistic:
        return intervals.bootstrap(measure.statistic, ours, plain)
    return intervals.proportion_difference(ours, plain)
