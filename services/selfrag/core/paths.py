"""Segments, the paths that they form, and which of them is better."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from selfrag.core.evidence import Passage
from selfrag.core.policy import Policy
from selfrag.core.reflections import Reflection
from selfrag.core.scores import Scores, path_scores, useful_share
from selfrag.core.steps import Candidate, CandidateKind, Outcome, SentenceRole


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
    role: SentenceRole = SentenceRole.CLAIM

    @property
    def support(self) -> float | None:
        """A quote supports itself, but gets no rank for that. What the user told us supports nothing."""
        if self.kind is CandidateKind.STATEMENT:
            return None
        return 1.0 if self.kind in (CandidateKind.QUOTE, CandidateKind.SOURCE) else self.scores.support

    def outcome(self, policy: Policy) -> Outcome:
        return Outcome.INFERRED if self.inferred else support_outcome(self.support, policy)

    def is_useful(self, policy: Policy) -> bool:
        """Whether the answer up to here is."""
        return self.scores.utility is None or self.scores.utility >= policy.min_utility


@dataclass(frozen=True)
class Path:
    segments: tuple[Segment, ...] = ()
    finished: bool = False
    confidence: float | None = None
    """The probability that it is right and whole, where the critics have judged it."""

    @property
    def tip(self) -> str:
        return self.segments[-1].candidate.id if self.segments else ""

    def then(self, segment: Segment, policy: Policy, confidence: float | None = None) -> "Path":
        """A written answer may come to the point in any sentence, so the most confident one counts."""
        segments = (*self.segments, segment)
        finished = segment.candidate.final or len(segments) >= policy.max_segments
        return Path(segments, finished, max(_known(self.confidence, confidence), default=None))

    def joined(self, other: "Path") -> "Path":
        """Both must be right, so the less confident one counts."""
        confidence = min(_known(self.confidence, other.confidence), default=None)
        return Path((*self.segments, *other.segments), finished=True, confidence=confidence)

    def ended(self) -> "Path":
        return replace(self, finished=True)

    def is_useful(self, policy: Policy) -> bool:
        confident = self.confidence is None or self.confidence >= policy.min_confidence
        return confident and any(segment.is_useful(policy) for segment in self.segments)

    def is_sure(self, policy: Policy) -> bool:
        """Without the critics there is no confidence, and the generator's own IsUse stands in."""
        own = (useful_share(s.scores.utility) for s in self.segments if s.scores.utility is not None)
        confidence = max(own, default=0) if self.confidence is None else self.confidence
        supported = self.outcome(policy) is Outcome.SUPPORTED
        return supported and self.is_useful(policy) and confidence >= policy.sure_confidence

    def outcome(self, policy: Policy) -> Outcome:
        outcomes = {
            segment.outcome(policy) for segment in self.segments if segment.role is not SentenceRole.FRAMING
        }
        if outcomes <= {Outcome.UNVERIFIED, Outcome.UNSUPPORTED}:
            return Outcome.UNVERIFIED
        return Outcome.SUPPORTED if outcomes == {Outcome.SUPPORTED} else Outcome.PARTIALLY_SUPPORTED


def _known(*values: float | None) -> list[float]:
    return [value for value in values if value is not None]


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
        scores = path_scores([[segment.scores for segment in path.segments] for path in rivals], policy)
        ranked += sorted(zip(rivals, scores, strict=True), key=lambda pair: -pair[1])
    return ranked


def shared_prefix(paths: Sequence[Path]) -> Path:
    shared = []
    for segments in zip(*(path.segments for path in paths), strict=False):
        if len({segment.candidate.id for segment in segments}) > 1:
            break
        shared.append(segments[0])
    return Path(tuple(shared))
