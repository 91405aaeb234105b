"""Chooses a policy whose wrong answers are bounded, by Learn then Test (Angelopoulos et al., 2021).

The ladder is tested from its strictest rung down, until a rung fails. Tests in an order that was fixed
beforehand need no correction for their number.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from selfrag.evaluation.asking import Grade
from selfrag.evaluation.intervals import upper_bound

Rung = TypeVar("Rung")


@dataclass(frozen=True)
class Tally:
    questions: int
    right: int
    wrong: int

    @classmethod
    def of(cls, grades: Iterable[Grade]) -> "Tally":
        listed = list(grades)
        return cls(len(listed), listed.count(Grade.RIGHT), listed.count(Grade.WRONG))

    @property
    def rate(self) -> float:
        return self.wrong / self.questions


@dataclass(frozen=True)
class Trial(Generic[Rung]):
    rung: Rung
    tally: Tally
    bound: float
    passed: bool


def climb(
    ladder: Sequence[Rung], tally: Callable[[Rung], Tally], target: float, doubt: float
) -> list[Trial[Rung]]:
    """The chance that any rung passes although its true rate is above the target is at most `doubt`."""
    trials = []
    for rung in ladder:
        counted = tally(rung)
        bound = upper_bound(counted.wrong, counted.questions, doubt)
        trials.append(Trial(rung, counted, bound, bound <= target))
        if bound > target:
            break
    return trials


def best(trials: Iterable[Trial[Rung]], change: Callable[[Rung], float]) -> Trial[Rung] | None:
    """The most right answers, the fewest wrong, and then the least change. Abstaining always is no use."""
    useful = [trial for trial in trials if trial.tally.right]
    return min(
        useful, key=lambda each: (-each.tally.right, each.tally.wrong, change(each.rung)), default=None
    )


def questions_needed(rate: float, target: float, doubt: float) -> int:
    """About how many questions would bound a rate that is below the target. For 0, exactly how few."""
    questions = max(1, math.ceil(math.log(doubt) / math.log1p(-target)))
    while upper_bound(math.ceil(rate * questions), questions, doubt) > target:
        questions = math.ceil(questions * 1.05)
    return questions
