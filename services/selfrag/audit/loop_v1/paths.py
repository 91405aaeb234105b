"""Segments, the paths that they form, and which of them is better."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import Scores, hypothesis_scores
from selfrag.algorithm.steps import Candidate, Outcome
from selfrag.audit.loop_v1.evidence import Passage

_SURE_UTILITY = 0.5


@dataclass(frozen=True)
class Segment:
    candidate: Candidate
    kind: CandidateKind
    passages: tuple[Passage, ...]
    scores: Scores
    outlook: tuple[Reflection, ...] = field(default=(), compare=False)
    """Retrieve for the next segment, where the generator gave it with this one."""
    conviction: float | None = None
    """The generator's own belief that there is an answer, and that this is it. From 0 to 1."""
    inferred: bool = False

    @property
    def support(self) -> float | None:
        """A quote supports itself, but gets no rank for that. What the user told us supports nothing."""
        if self.kind is CandidateKind.STATEMENT:
            return None
        return 1.0 if self.kind in (CandidateKind.QUOTE, CandidateKind.CONTEXT) else self.scores.support

    def outcome(self, policy: Policy) -> Outcome:
        return Outcome.INFERRED if self.inferred else support_outcome(self.support, policy)

    def is_sure(self, policy: Policy) -> bool:
        """Whether it is supported, and useful beyond much doubt."""
        return self.outcome(policy) is Outcome.SUPPORTED and (self.scores.utility or 0) >= _SURE_UTILITY

    def is_useful(self, policy: Policy) -> bool:
        """Whether the answer up to here is. A quote has no other merit, so it must have been judged."""
        if self.scores.utility is None:
            return self.kind is not CandidateKind.QUOTE
        return self.scores.utility >= policy.min_utility


@dataclass(frozen=True)
class Path:
    segments: tuple[Segment, ...] = ()
    finished: bool = False

    @property
    def tip(self) -> str:
        return self.segments[-1].candidate.id if self.segments else ""

    def then(self, segment: Segment, policy: Policy) -> "Path":
        segments = (*self.segments, segment)
        return Path(segments, segment.candidate.final or len(segments) >= policy.max_segments)

    def ended(self) -> "Path":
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


def tiers(paths: Sequence[Path], policy: Policy) -> list[list[Path]]:
    """An unchecked answer never beats a checked one, unless its missing IsSup already costs it rank."""
    if policy.absent_scores_zero:
        return [list(paths)]
    return [
        [path for path in paths if (path.outcome(policy) is Outcome.UNVERIFIED) == unverified]
        for unverified in (False, True)
    ]


def rank(paths: Sequence[Path], policy: Policy) -> list[tuple[Path, float]]:
    """Pair paths with their scores, best first."""
    ranked = []
    for rivals in tiers(paths, policy):
        scores = hypothesis_scores([[segment.scores for segment in path.segments] for path in rivals], policy)
        ranked += sorted(zip(rivals, scores, strict=True), key=lambda pair: -pair[1])
    return ranked


def shared_prefix(paths: Sequence[Path]) -> Path:
    shared = []
    for segments in zip(*(path.segments for path in paths), strict=False):
        if len({segment.candidate.id for segment in segments}) > 1:
            break
        shared.append(segments[0])
    return Path(tuple(shared))
