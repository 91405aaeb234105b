"""Fits a policy on two thirds of the questions, and checks it on the rest."""

import hashlib
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from selfrag.algorithm.policy import Policy
from selfrag.algorithm.policy_overrides import policy_fields
from selfrag.evaluation import intervals
from selfrag.evaluation.answers import EvaluationClient, Grade, Recording, answer_text, grade
from selfrag.evaluation.fitting import Tally, Trial, best, fixed_sequence_test, questions_needed
from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.evaluation.thresholds import candidate_policies, distance, threshold_field
from selfrag.runtime.progress import with_progress

Report = dict[str, Any]

logger = logging.getLogger(__name__)

_FIT_FRACTION = 2 / 3


@dataclass(frozen=True)
class Target:
    max_wrong: float
    confidence: float

    @property
    def alpha(self) -> float:
        return 1 - self.confidence

    def questions_needed(self, rate: float) -> int:
        return math.ceil(questions_needed(rate, self.max_wrong, self.alpha) / _FIT_FRACTION)


class _Recordings:
    """Grades questions under any policy, and calls the models only if no recording can be replayed.

    The strictest policy is tried first. It rejects nearly every candidate, so its recording has them all.
    """

    def __init__(self, evaluator: EvaluationClient, pairs: Sequence[LabelledQuestion]) -> None:
        self._evaluator, self._pairs = evaluator, pairs
        self._made: dict[str, list[Recording]] = {pair.id: [] for pair in pairs}

    @property
    def runs(self) -> int:
        return sum(map(len, self._made.values()))

    def tally(self, policy: Policy) -> Tally:
        return Tally.of(self._grade(pair, policy) for pair in with_progress(self._pairs, "Tried a policy on"))

    def _grade(self, pair: LabelledQuestion, policy: Policy) -> Grade:
        for recording in reversed(self._made[pair.id]):
            if decided := recording.grade_under(policy):
                return decided
        answer = self._evaluator.ask(pair, policy)
        self._made[pair.id].append(Recording.of(pair, answer))
        return grade(pair, answer_text(answer))


def calibrate(
    connect: Callable[[], EvaluationClient], pairs: Sequence[LabelledQuestion], target: Target, seed: int
) -> Report:
    """The report has a `policy` only if its `result` is "fitted"."""
    short = [pair for pair in pairs if not pair.long]
    if len(short) < len(pairs):
        logger.warning(
            "Left out %d questions with long answers, which have no grade", len(pairs) - len(short)
        )
    report: Report = {"version": 1, **asdict(target), "questions": len(short)}
    report |= dict.fromkeys(
        ("questions_needed", "threshold", "policy", "fit", "check", "check_before", "model_runs")
    )
    if len(short) < (needed := max(3, target.questions_needed(0))):
        message = (
            f"The sample is too small. Even with no wrong answer at all, {_claim(target)} takes "
            f"{needed} questions, and there are {len(short)}. Add questions, or raise --max-wrong."
        )
        return report | {"result": "sample_too_small", "message": message, "questions_needed": needed}

    fitted, held_out = split(short, seed)
    evaluator = connect()
    recordings = _Recordings(evaluator, fitted)
    trials = fixed_sequence_test(
        candidate_policies(evaluator.policy), recordings.tally, target.max_wrong, target.alpha
    )
    report |= {"threshold": threshold_field(evaluator.policy), "model_runs": recordings.runs}
    if chosen := best((trial for trial in trials if trial.passed), partial(distance, evaluator.policy)):
        return report | _check(evaluator, chosen, held_out, target)
    return report | _shortfall(trials, target, len(short))


def split(
    pairs: Sequence[LabelledQuestion], seed: int
) -> tuple[list[LabelledQuestion], list[LabelledQuestion]]:
    """Split into questions to fit on and to hold out, at random and independently of the file's order."""
    shuffled = sorted(pairs, key=lambda pair: hashlib.sha256(f"{seed}/{pair.id}".encode()).digest())
    cut = math.ceil(_FIT_FRACTION * len(pairs))
    return shuffled[:cut], shuffled[cut:]


def _check(
    evaluator: EvaluationClient, chosen: Trial, held_out: Sequence[LabelledQuestion], target: Target
) -> Report:
    """Check the policy on held-out questions. They are asked, not replayed, so this also tests the replay."""
    before, after = (
        Tally.of(
            grade(pair, answer_text(evaluator.ask(pair, policy)))
            for pair in with_progress(held_out, "Checked")
        )
        for policy in (evaluator.policy, chosen.policy)
    )
    found = {"fit": _fit(chosen), "check": _figures(after), "check_before": _figures(before)}
    seen = f"On the {after.questions} questions held out it got {after.wrong} wrong ({after.rate:.3f})"
    if intervals.lower_bound(after.wrong, after.questions, target.alpha) > target.max_wrong:
        message = (
            f"The check failed. A policy met the target on the questions that it was fitted on. {seen}, "
            f"which is too far above {target.max_wrong:g} for chance. Add questions, and try again."
        )
        return found | {"result": "check_failed", "message": message}
    if intervals.upper_bound(after.wrong, after.questions, target.alpha) <= target.max_wrong:
        verdict = "which confirms it"
    elif after.rate <= target.max_wrong:
        verdict = "which agrees, but is too few questions to confirm it alone"
    else:
        verdict = "which is above the target but within chance; more questions would tell"
    message = (
        f"On questions like these, the fitted policy gives at most {chosen.bound:.3f} wrong answers, "
        f"with {100 * target.confidence:g}% confidence. {seen}, {verdict}."
    )
    return found | {"result": "fitted", "message": message, "policy": policy_fields(chosen.policy)}


def _shortfall(trials: Sequence[Trial], target: Target, questions: int) -> Report:
    useful = [trial for trial in trials if trial.tally.right]
    closest = min(useful, key=lambda trial: (trial.tally.wrong, -trial.tally.right), default=None)
    if closest is None:
        message = (
            "The target is out of reach. No policy that is strict enough gives any right answer. "
            "`selfrag eval --report FILE` shows what goes wrong."
        )
        return {"result": "out_of_reach", "message": message}
    tally, found = closest.tally, {"fit": _fit(closest)}
    seen = f"The safest policy with any right answer got {tally.wrong} of {tally.questions} wrong"
    offer = f"raise --max-wrong to {math.ceil(1000 * closest.bound) / 1000:g}"
    if tally.rate >= target.max_wrong:
        message = f"The target is out of reach. {seen}. Use better documents or models, or {offer}."
        return found | {"result": "out_of_reach", "message": message}
    needed = max(questions + 1, target.questions_needed(tally.rate))
    message = (
        f"The sample is too small. {seen}. At that rate, {_claim(target)} takes about {needed} questions, "
        f"and there are {questions}. Add questions, or {offer}."
    )
    return found | {"result": "sample_too_small", "message": message, "questions_needed": needed}


def _claim(target: Target) -> str:
    return f"showing at most {target.max_wrong:g} wrong with {100 * target.confidence:g}% confidence"


def _fit(trial: Trial) -> Report:
    return _figures(trial.tally) | {"wrong_bound": trial.bound}


def _figures(tally: Tally) -> Report:
    counts = {"right": tally.right, "wrong": tally.wrong, "coverage": tally.right + tally.wrong}
    return {
        name: asdict(intervals.proportion([1] * count + [0] * (tally.questions - count)))
        for name, count in counts.items()
    }
