"""Estimates with confidence intervals. Questions are the sample, and are taken to be independent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, pvariance
from typing import Any

import numpy as np
from scipy.special import betaincinv

CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_RESAMPLES = 2_000

Statistic = Callable[[Any], Any]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    questions: int


def share(values: Sequence[float]) -> Estimate:
    """The mean of values from 0 to 1, with Wilson's interval.

    Values between the two vary less than zeros and ones do, so for them it errs on the wide side.
    """
    mean, weight = fmean(values), _Z**2 / len(values)
    centre = (mean + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    return Estimate(mean, min(mean, max(0, centre - reach)), max(mean, min(1, centre + reach)), len(values))


def share_difference(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """The difference of two shares on the same questions (Bonett and Price, 2012).

    One imagined question is added in favour of each side, so a few that all agree still leave doubt.
    """
    differences = [a - b for a, b in zip(ours, theirs, strict=True)]
    padded = [*differences, 1.0, -1.0]
    mean, centre, reach = fmean(differences), fmean(padded), _Z * math.sqrt(pvariance(padded) / len(padded))
    return Estimate(mean, max(-1, centre - reach), min(1, centre + reach), len(differences))


def amount(statistic: Statistic, ours: Sequence[float], theirs: Sequence[float] | None = None) -> Estimate:
    """A statistic, or its difference on the same questions, with a seeded percentile bootstrap."""
    first, second = np.array(ours), None if theirs is None else np.array(theirs)

    def of(rows: Any) -> float:
        return float(statistic(first[rows]) - (0 if second is None else statistic(second[rows])))

    random = np.random.default_rng(0)
    resampled = [of(random.integers(len(ours), size=len(ours))) for _ in range(_RESAMPLES)]
    low, high = map(float, np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]))
    value = of(slice(None))
    return Estimate(value, min(low, value), max(high, value), len(ours))


def upper_bound(events: int, trials: int, doubt: float) -> float:
    """The true rate is above this with a chance of at most `doubt` (Clopper and Pearson, 1934)."""
    return 1.0 if events >= trials else float(betaincinv(events + 1, trials - events, 1 - doubt))


def lower_bound(events: int, trials: int, doubt: float) -> float:
    return 1 - upper_bound(trials - events, trials, doubt)
