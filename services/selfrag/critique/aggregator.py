"""The one fitted model that weighs the critics' judgments: a logistic regression for each kind of candidate.

benchmarks/fit_aggregator.py writes its coefficients. docs/design/critics.md describes them.
"""

import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from selfrag.errors import InvalidInputError

DEFAULT_PATH = Path(__file__).with_name("aggregator.json")
KINDS = ("sentence", "quote", "written", "verdict", "choice", "support")
# A critic may report a probability of exactly 0 or 1.
_LEAST_PROBABILITY = 1e-6

Signals = dict[str, float]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Term(_Strict):
    mean: float
    weight: float


class Regression(_Strict):
    intercept: float
    terms: dict[str, Term]
    """Keyed by the name of a signal, or of a product of signals such as "reader*overlap"."""

    def log_odds(self, signals: Mapping[str, float]) -> float:
        """A signal that is missing counts as its mean, so it neither helps nor harms."""
        values = ((term, term_value(name, signals)) for name, term in self.terms.items())
        return self.intercept + sum(t.weight * (value - t.mean) for t, value in values if value is not None)


class Coefficients(_Strict):
    version: Literal[1]
    models: dict[str, Regression]

    @field_validator("models")
    @classmethod
    def _is_complete(cls, models: dict[str, Regression]) -> dict[str, Regression]:
        if set(models) != set(KINDS):
            raise ValueError(f"there must be one for each of {', '.join(KINDS)}")
        return models


class Aggregator:
    def __init__(self, path: Path = DEFAULT_PATH) -> None:
        try:
            data = path.read_bytes()
            self.coefficients = Coefficients.model_validate_json(data)
        except OSError as error:
            raise InvalidInputError(f"cannot read the aggregator {path}: {error.strerror}") from None
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the file"
            raise InvalidInputError(f"{path} holds no aggregator: {where}: {first['msg']}") from None
        self.identity = f"{path.stem}@{hashlib.sha256(data).hexdigest()[:12]}"

    def log_odds(self, kind: str, signals: Mapping[str, float]) -> float:
        return self.coefficients.models[kind].log_odds(signals)


def term_value(name: str, signals: Mapping[str, float]) -> float | None:
    factors = name.split("*")
    return math.prod(signals[factor] for factor in factors) if all(f in signals for f in factors) else None


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def log_odds(probability: float) -> float:
    bounded = min(max(probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    return math.log(bounded / (1 - bounded))
