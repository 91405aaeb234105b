"""Chooses a policy whose wrong answers are bounded, by Learn then Test (Angelopoulos et al., 2021).

Policies are tested from the strictest down, until one fails. Because that order is fixed beforehand,
no correction for multiple testing is needed.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from selfrag.algorithm.policy import Policy
from selfrag.evaluation.answers import Grade
from selfrag.evaluation.intervals import upper_bound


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
class Trial:
    policy: Policy
    tally: Tally
    bound: float
    passed: bool


def fixed_sequence_test(
    policies: Sequence[Policy], tally: Callable[[Policy], Tally], target: float, alpha: float
) -> list[Trial]:
    """Test the policies in order, and stop at the first that fails.

    The chance that any passes although its true rate is above `target` is at most `alpha`.
    """
    trials = []
    for policy in policies:
        counted = tally(policy)
        bound = upper_bound(counted.wrong, counted.questions, alpha)
        trials.append(Trial(policy, counted, bound, bound <= target))
        if bound > target:
            break
    return trials


def best(trials: Iterable[Trial], change: Callable[[Policy], float]) -> Trial | None:
    """Choose the most right answers, then the fewest wrong, then the least change.

    A policy with no right answer is never chosen.
    """
    useful = [trial for trial in trials if trial.tally.right]
    return min(
        useful, key=lambda trial: (-trial.tally.right, trial.tally.wrong, change(trial.policy)), default=None
    )


def questions_needed(rate: float, target: float, alpha: float) -> int:
    """Estimate how many questions would prove that `rate` is below `target`. For a rate of 0 it is exact."""
    questions = max(1, math.ceil(math.log(alpha) / math.log1p(-target)))
    while upper_bound(math.ceil(rate * questions), questions, alpha) > target:
        questions = math.ceil(questions * 1.05)
    return questions
