"""A reflection is a probability distribution over one group's tokens, tagged with its source."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from selfrag.algorithm.tokens import TOKENS, Group
from selfrag.errors import InvalidInputError


class Source(Enum):
    NATIVE = auto()
    PROMPTED = auto()
    CRITIC = auto()


@dataclass(frozen=True)
class Reflection:
    group: Group
    source: Source
    probabilities: Mapping[str, float]
    model: str = ""
    approximate: bool = False

    def __post_init__(self) -> None:
        values = self.probabilities.values()
        if set(self.probabilities) != set(TOKENS[self.group]):
            raise InvalidInputError(f"a {self.group.name} reflection needs the tokens {TOKENS[self.group]}")
        if not all(0 <= value <= 1 for value in values) or not math.isclose(sum(values), 1, abs_tol=1e-4):
            raise InvalidInputError(f"a {self.group.name} reflection is no distribution: {list(values)}")


def reflect(
    group: Group, source: Source, model: str, masses: Mapping[str, float], *, approximate: bool = False
) -> Reflection | None:
    """Renormalise probabilities within their group. With no mass at all, the judgment is absent."""
    total = sum(masses.get(token, 0.0) for token in TOKENS[group])
    if total == 0:
        return None
    probabilities = {token: masses.get(token, 0.0) / total for token in TOKENS[group]}
    return Reflection(group, source, probabilities, model, approximate)


def binary(group: Group, source: Source, model: str, probability: float) -> Reflection:
    """A yes-or-no judgment, as a distribution over the group's first and last tokens."""
    tokens = TOKENS[group]
    yes = min(1.0, max(0.0, probability))
    probabilities = dict.fromkeys(tokens, 0.0) | {tokens[0]: 1 - yes, tokens[-1]: yes}
    return Reflection(group, source, probabilities, model)
