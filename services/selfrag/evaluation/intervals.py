"""Estimates with confidence intervals. Questions are the sample, and are taken to be independent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, pvariance

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import betaincinv

CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
# `batch` bounds the memory that the resamples take.
_BOOTSTRAP_OPTIONS = {"method": "percentile", "paired": True, "n_resamples": 2_000, "batch": 100, "rng": 0}

Statistic = Callable[..., NDArray[np.float64]]
"""A NumPy reduction that takes `axis`, such as `np.median`."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    questions: int


def proportion(values: Sequence[float]) -> Estimate:
    """The mean of values from 0 to 1, with Wilson's interval.

    Fractions vary less than zeros and ones do, so for them the interval is conservative.
    """
    mean, weight = fmean(values), _Z**2 / len(values)
    centre = (mean + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    return Estimate(mean, min(mean, max(0, centre - margin)), max(mean, min(1, centre + margin)), len(values))


def proportion_difference(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """The difference of two proportions on the same questions (Bonett and Price, 2012).

    One pseudo-observation is added for each side, so a few identical results still give a wide interval.
    """
    differences = [a - b for a, b in zip(ours, theirs, strict=True)]
    padded = [*differences, 1.0, -1.0]
    mean, centre = fmean(differences), fmean(padded)
    margin = _Z * math.sqrt(pvariance(padded) / len(padded))
    return Estimate(mean, max(-1, centre - margin), min(1, centre + margin), len(differences))


def bootstrap(statistic: Statistic, ours: Sequence[float], theirs: Sequence[float] | None = None) -> Estimate:
    """A statistic, or its difference on the same questions, with a seeded percentile bootstrap."""
    samples = [np.array(sample) for sample in (ours, theirs) if sample is not None]

    def estimate(*resampled: NDArray[np.float64], axis: int = -1) -> NDArray[np.float64]:
        first, *others = (statistic(sample, axis=axis) for sample in resampled)
        return first - others[0] if others else first

    value = float(estimate(*samples))
    if len(ours) == 1:  # SciPy needs two observations.
        return Estimate(value, value, value, 1)
    result = stats.bootstrap(samples, estimate, confidence_level=CONFIDENCE, **_BOOTSTRAP_OPTIONS)
    low, high = map(float, result.confidence_interval)
    return Estimate(value, min(low, value), max(high, value), len(ours))


def upper_bound(events: int, trials: int, alpha: float) -> float:
    """The true rate is above this with a chance of at most `alpha` (Clopper and Pearson, 1934)."""
    return 1.0 if events >= trials else float(betaincinv(events + 1, trials - events, 1 - alpha))


def lower_bound(events: int, trials: int, alpha: float) -> float:
    return 1 - upper_bound(trials - events, trials, alpha)
