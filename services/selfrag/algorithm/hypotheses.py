"""A hypothesis is a possible answer, whole or in part, as a sequence of judged segments."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import Scores, hypothesis_scores, utility_fraction
from selfrag.algorithm.steps import Candidate, Outcome, SentenceRole

QUOTED_KINDS = (CandidateKind.QUOTE, CandidateKind.SOURCE, CandidateKind.CONFLICT)


@dataclass(frozen=True)
class Segment:
    candidate: Candidate
    kind: CandidateKind
    passages: tuple[Passage, ...]
    scores: Scores
    next_retrieve: tuple[Reflection, ...] = field(default=(), compare=False)
    """Retrieve for the next segment, where the generator gave it with this one."""
    generator_confidence: float | None = None
    """The generator's own IsUse times the sequence probability, which `min_conviction` bounds."""
    inferred: bool = False
    role: SentenceRole = SentenceRole.CLAIM

    @property
    def support(self) -> float | None:
        """The IsSup that callers see. A quote has 1, and an answer from the user's own words has none.

        Ranking reads `scores.support` instead, so a quote gains no rank by supporting itself.
        """
        if self.kind is CandidateKind.STATEMENT:
            return None
        return 1.0 if self.kind in QUOTED_KINDS else self.scores.support

    def outcome(self, policy: Policy) -> Outcome:
        return Outcome.INFERRED if self.inferred else support_outcome(self.support, policy)

    def is_useful(self, policy: Policy) -> bool:
        """Whether the answer up to and including this segment is useful."""
        return self.scores.utility is None or self.scores.utility >= policy.min_utility


@dataclass(frozen=True)
class Hypothesis:
    segments: tuple[Segment, ...] = ()
    finished: bool = False
    confidence: float | None = None
    """The probability that it is right and whole, where the critics have judged it."""
    disputed: bool = False
    """Another document contradicts its source, so it is at best partially supported."""

    @property
    def last_id(self) -> str:
        """The candidate id of its last segment, or "" if it has none."""
        return self.segments[-1].candidate.id if self.segments else ""

    def extended(self, segment: Segment, policy: Policy, confidence: float | None = None) -> "Hypothesis":
        """Add a segment. Any one sentence may hold the answer, so the highest confidence counts."""
        segments = (*self.segments, segment)
        finished = segment.candidate.final or len(segments) >= policy.max_segments
        return Hypothesis(segments, finished, max(_known(self.confidence, confidence), default=None))

    def followed_by(self, other: "Hypothesis") -> "Hypothesis":
        """Join two answers. Both must be right, so the lower confidence counts."""
        confidence = min(_known(self.confidence, other.confidence), default=None)
        return Hypothesis((*self.segments, *other.segments), finished=True, confidence=confidence)

    def ended(self) -> "Hypothesis":
        return replace(self, finished=True)

    def is_useful(self, policy: Policy) -> bool:
        confident = self.confidence is None or self.confidence >= policy.min_confidence
        return confident and any(segment.is_useful(policy) for segment in self.segments)

    def is_sure(self, policy: Policy) -> bool:
        """Whether it is supported and reaches `sure_confidence`. Without critics, IsUse is its confidence."""
        utilities = _known(*(segment.scores.utility for segment in self.segments))
        fallback = max(map(utility_fraction, utilities), default=0)
        confidence = fallback if self.confidence is None else self.confidence
        supported = self.outcome(policy) is Outcome.SUPPORTED
        return supported and self.is_useful(policy) and confidence >= policy.sure_confidence

    def outcome(self, policy: Policy) -> Outcome:
        outcomes = {
            segment.outcome(policy) for segment in self.segments if segment.role is not SentenceRole.FRAMING
        }
        if outcomes <= {Outcome.UNVERIFIED, Outcome.UNSUPPORTED}:
            return Outcome.UNVERIFIED
        supported = outcomes == {Outcome.SUPPORTED} and not self.disputed
        return Outcome.SUPPORTED if supported else Outcome.PARTIALLY_SUPPORTED


def support_outcome(support: float | None, policy: Policy) -> Outcome:
    if support is None:
        return Outcome.UNVERIFIED
    if support < policy.min_support:
        return Outcome.UNSUPPORTED
    return Outcome.SUPPORTED if support >= policy.support_threshold else Outcome.PARTIALLY_SUPPORTED


def checked_then_unchecked(hypotheses: Sequence[Hypothesis], policy: Policy) -> list[list[Hypothesis]]:
    """Group them so that an answer that was checked against documents always outranks one that was not.

    A policy that scores a missing IsSup as 0 already penalises the latter, and gets a single group.
    """
    if policy.absent_scores_zero:
        return [list(hypotheses)]
    unchecked = [one for one in hypotheses if one.outcome(policy) is Outcome.UNVERIFIED]
    return [[one for one in hypotheses if one not in unchecked], unchecked]


def rank(hypotheses: Sequence[Hypothesis], policy: Policy) -> list[tuple[Hypothesis, float]]:
    """Pair hypotheses with their scores, best first."""
    ranked = []
    for group in checked_then_unchecked(hypotheses, policy):
        scores = hypothesis_scores([[segment.scores for segment in one.segments] for one in group], policy)
        ranked += sorted(zip(group, scores, strict=True), key=lambda pair: -pair[1])
    return ranked


def shared_prefix(hypotheses: Sequence[Hypothesis]) -> Hypothesis:
    shared = []
    for segments in zip(*(hypothesis.segments for hypothesis in hypotheses), strict=False):
        if len({segment.candidate.id for segment in segments}) > 1:
            break
        shared.append(segments[0])
    return Hypothesis(tuple(shared))


def _known(*values: float | None) -> list[float]:
    return [value for value in values if value is not None]
