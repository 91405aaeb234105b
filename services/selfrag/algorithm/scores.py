"""The paper's scores (Asai et al., 2023, appendix A.3), and how several judges combine.

`None` means that no model made the judgment. It does not count as a low score.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from statistics import fmean

from selfrag.algorithm import tokens
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.tokens import Form, Group

# The policy's threshold is lenient. From this IsRel on, a passage is more likely relevant than not.
CLEARLY_RELEVANT = 0.5


@dataclass(frozen=True)
class Scores:
    sequence: float | None = None
    relevance: float | None = None
    support: float | None = None
    utility: float | None = None

    def __str__(self) -> str:
        named = zip(("sequence", "IsRel", "IsSup", "IsUse"), astuple(self), strict=True)
        return ", ".join(f"{name} {value:.2f}" for name, value in named if value is not None)


def retrieve_score(reflections: Iterable[Reflection]) -> float | None:
    """p(Retrieval) / (p(Retrieval) + p(No Retrieval)). The highest counts, so any judge can ask to search."""
    pairs = [(p[tokens.RETRIEVAL], p[tokens.NO_RETRIEVAL]) for p in _of(Group.RETRIEVE, reflections)]
    return max((yes / (yes + no) for yes, no in pairs if yes + no), default=None)


def continues(reflections: Iterable[Reflection]) -> bool:
    """Whether Continue is the likeliest Retrieve token for every judge. The paper gives it no formula."""
    judged = _of(Group.RETRIEVE, reflections)
    return bool(judged) and all(p[tokens.CONTINUE] >= max(p.values()) for p in judged)


def open_score(reflections: Iterable[Reflection]) -> float | None:
    return _agreement([p[tokens.OPEN] for p in _of(Group.IS_OPEN, reflections)])


def form_probabilities(reflections: Iterable[Reflection]) -> dict[Form, float]:
    """The probability of each form, or nothing if none was judged."""
    return {form: p[form.token] for p in _of(Group.FORM, reflections) for form in Form}


def relevance_score(reflections: Iterable[Reflection]) -> float | None:
    """p(Relevant)."""
    return _agreement([p[tokens.RELEVANT] for p in _of(Group.IS_REL, reflections)])


def support_score(reflections: Iterable[Reflection]) -> float | None:
    """p(Fully) + p(Partially) / 2, from the strictest judge: a generator cannot outvote its critic."""
    judged = _of(Group.IS_SUP, reflections)
    return min((p[tokens.FULLY_SUPPORTED] + p[tokens.PARTIALLY_SUPPORTED] / 2 for p in judged), default=None)


def consistency_score(reflections: Iterable[Reflection]) -> float | None:
    return min((p[tokens.CONSISTENT] for p in _of(Group.IS_CONSISTENT, reflections)), default=None)


def utility_score(reflections: Iterable[Reflection]) -> float | None:
    """The expected grade, with weights from -1 to 1."""
    judged = _of(Group.IS_USE, reflections)
    share = _agreement(
        [sum(p[token] * grade / 4 for grade, token in enumerate(tokens.UTILITY)) for p in judged]
    )
    return None if share is None else 2 * share - 1


def utility_fraction(utility: float) -> float:
    """IsUse on a scale of 0 to 1."""
    return (utility + 1) / 2


def sequence_score(logprobs: Sequence[float]) -> float | None:
    return math.exp(fmean(logprobs)) if logprobs else None


def hypothesis_scores(hypotheses: Sequence[Sequence[Scores]], policy: Policy) -> list[float]:
    """Score competing hypotheses: the mean, over segments, of sequence + weighted IsRel, IsSup and IsUse.

    Only the judgments that every hypothesis has count, so none gains or loses by lacking one, unless the
    policy scores absence as 0. The mean departs from the reference code's product, whose sign flips
    with each negative segment.
    """
    weights = (1.0, policy.relevance_weight, policy.support_weight, policy.utility_weight)
    totals = [0.0] * len(hypotheses)
    for term, weight in enumerate(weights):
        terms = [[astuple(scores)[term] for scores in segments] for segments in hypotheses]
        judged = [[v or 0.0 for v in row if v is not None or policy.absent_scores_zero] for row in terms]
        if all(judged):
            totals = [total + weight * fmean(values) for total, values in zip(totals, judged, strict=True)]
    return totals


def _of(group: Group, reflections: Iterable[Reflection]) -> list[dict[str, float]]:
    return [dict(reflection.probabilities) for reflection in reflections if reflection.group is group]


def _agreement(shares: Sequence[float]) -> float | None:
    """The geometric mean, which stays low when any one judge is sure of a no."""
    return math.prod(shares) ** (1 / len(shares)) if shares else None
