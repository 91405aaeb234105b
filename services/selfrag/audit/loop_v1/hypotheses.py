"""A hypothesis is a possible answer, whole or in part, as a sequence of judged segments."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import Scores, hypothesis_scores
from selfrag.algorithm.steps import Candidate, Outcome

_SURE_UTILITY = 0.5


@dataclass(frozen=True)
class Segment:
    candidate: Candidate
    kind: CandidateKind
    passages: tuple[Passage, ...]
    scores: Scores
    next_retrieve: tuple[Reflection, ...] = field(default=(), compare=False)
    """Retrieve for the next segment, where the generator gave it with this one."""
    generator_confidence: float | None = None
    """The generator's own IsUse times the sequence probability, from 0 to 1."""
    inferred: bool = False

    @property
    def support(self) -> float | None:
        """A quote has 1, which ranking ignores. An answer from the user's own words has none."""
        if self.kind is CandidateKind.STATEMENT:
            return None
        return 1.0 if self.kind in (CandidateKind.QUOTE, CandidateKind.CONTEXT) else self.scores.support

    def outcome(self, policy: Policy) -> Outcome:
        return Outcome.INFERRED if self.inferred else support_outcome(self.support, policy)

    def is_sure(self, policy: Policy) -> bool:
        """Whether it is supported, and useful beyond much doubt."""
        return self.outcome(policy) is Outcome.SUPPORTED and (self.scores.utility or 0) >= _SURE_UTILITY

    def is_useful(self, policy: Policy) -> bool:
        """Whether the answer up to here is useful. A quote counts only once its IsUse is judged."""
        if self.scores.utility is None:
            return self.kind is not CandidateKind.QUOTE
        return self.scores.utility >= policy.min_utility


@dataclass(frozen=True)
class Hypothesis:
    segments: tuple[Segment, ...] = ()
    finished: bool = False

    @property
    def last_id(self) -> str:
        return self.segments[-1].candidate.id if self.segments else ""

    def extended(self, segment: Segment, policy: Policy) -> "Hypothesis":
        segments = (*self.segments, segment)
        return Hypothesis(segments, segment.candidate.final or len(segments) >= policy.max_segments)

    def ended(self) -> "Hypothesis":
        return replace(self, finished=True)

    def is_useful(self, policy: Policy) -> bool:
        return any(segment.is_useful(policy) for segment in self.segments)

    def outcome(self, policy: Policy) -> Outcome:
        outcomes = {segment.outcome(policy) for segment in self.segments}
        if outcomes <= {Outcome.UNVERIFIED, Outcome.UNSUPPORTED}:
            return Outcome.UNVERIFIED
        return Outcome.SUPPORTED if outcomes == {Outcome.SUPPORTED} else Outcome.PARTIALLY_SUPPORTED


def support_outcome(support: float | None, policy: Policy) -> Outcome:
    if support is None:
        return Outcome.UNVERIFIED
    if support < policy.min_support:
        return Outcome.UNSUPPORTED
    return Outcome.SUPPORTED if support >= policy.support_threshold else Outcome.PARTIALLY_SUPPORTED


def checked_then_unchecked(hypotheses: Sequence[Hypothesis], policy: Policy) -> list[list[Hypothesis]]:
    """Group them so that checked answers outrank unchecked ones, unless a missing IsSup scores 0."""
    if policy.absent_scores_zero:
        return [list(hypotheses)]
    return [
        [
            hypothesis
            for hypothesis in hypotheses
            if (hypothesis.outcome(policy) is Outcome.UNVERIFIED) == unverified
        ]
        for unverified in (False, True)
    ]


def rank(hypotheses: Sequence[Hypothesis], policy: Policy) -> list[tuple[Hypothesis, float]]:
    """LabelledQuestion hypotheses with their scores, best first."""
    ranked = []
    for group in checked_then_unchecked(hypotheses, policy):
        scores = hypothesis_scores(
            [[segment.scores for segment in hypothesis.segments] for hypothesis in group], policy
        )
        ranked += sorted(zip(group, scores, strict=True), key=lambda pair: -pair[1])
    return ranked


def shared_prefix(hypotheses: Sequence[Hypothesis]) -> Hypothesis:
    shared = []
    for segments in zip(*(hypothesis.segments for hypothesis in hypotheses), strict=False):
        if len({segment.candidate.id for segment in segments}) > 1:
            break
        shared.append(segments[0])
    return Hypothesis(tuple(shared))
