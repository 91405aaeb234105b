"""Refits the aggregator's confidence on reviewed answers. docs/guides/fine-tuning.md describes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from selfrag.critique.aggregator import Coefficients, Regression, Signals, Term, term_value

_FOLDS = 5
# The strength of the pull towards the present weights, on terms that are scaled to unit variance.
_PENALTY = 4.0


@dataclass(frozen=True)
class Reviewed:
    kind: str
    signals: Signals
    right: bool


def refit(present: Coefficients, answers: Sequence[Reviewed]) -> Coefficients:
    """Move each regression from where it is, so that a few reviews change it only a little."""
    refitted = {
        kind: _moved(present.models[kind], [answer for answer in answers if answer.kind == kind])
        for kind in {answer.kind for answer in answers}
    }
    return Coefficients(version=1, models=present.models | refitted)


def held_out_losses(present: Coefficients, answers: Sequence[Reviewed]) -> tuple[list[float], list[float]]:
    """Each answer's log loss now, and after a refit that it played no part in."""
    folds = [
        refit(present, [answer for at, answer in enumerate(answers) if at % _FOLDS != fold])
        for fold in range(_FOLDS)
    ]
    before = [_loss(present, answer) for answer in answers]
    return before, [_loss(folds[at % _FOLDS], answer) for at, answer in enumerate(answers)]


def _loss(coefficients: Coefficients, answer: Reviewed) -> float:
    odds = coefficients.models[answer.kind].log_odds(answer.signals)
    return float(np.logaddexp(0, -odds if answer.right else odds))


def _moved(model: Regression, answers: Sequence[Reviewed]) -> Regression:
    offsets = np.array([model.log_odds(answer.signals) for answer in answers])
    signs = np.array([1 if answer.right else -1 for answer in answers])
    read = np.array([[term_value(name, answer.signals) for name in model.terms] for answer in answers], float)
    # The first column is for the intercept. A missing signal counts as its mean.
    values = np.nan_to_num(read - [term.mean for term in model.terms.values()])
    values = np.column_stack([np.ones(len(answers)), values])
    scales = np.sqrt((values**2).mean(axis=0)).clip(min=0.1)

    def loss(changes: NDArray[np.float64]) -> float:
        odds = offsets + values / scales @ changes
        return float(np.logaddexp(0, -signs * odds).sum() + _PENALTY / 2 * changes @ changes)

    shift, *changes = minimize(loss, np.zeros(len(scales))).x / scales
    terms = {
        name: Term(mean=term.mean, weight=round(term.weight + change, 4))
        for (name, term), change in zip(model.terms.items(), changes, strict=True)
    }
    return Regression(intercept=round(model.intercept + shift, 4), terms=terms)
