"""What the loop reads (steps) and what it returns (decisions, releases and a verdict).

These mirror the messages in protos/selfrag/v1/trace.proto, which explains each field, without their text.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from selfrag.algorithm.actions import Action
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.tokens import Form


class SentenceRole(Enum):
    CLAIM = auto()
    FRAMING = auto()
    REFUSAL = auto()


class DecisionKind(Enum):
    RETRIEVE = auto()
    NO_RETRIEVAL = auto()
    CONTINUE = auto()
    RELEVANT = auto()
    IRRELEVANT = auto()
    SEARCH_AGAIN = auto()
    ACCEPT = auto()
    REJECT = auto()
    REVISE = auto()
    DROP = auto()
    VOTE = auto()
    KEEP = auto()
    PRUNE = auto()
    RETRY = auto()
    RELEASE = auto()
    FINISH = auto()
    ABSTAIN = auto()
    HOP = auto()
    RECALL = auto()
    FORM = auto()
    CONFLICT = auto()


class Outcome(Enum):
    SUPPORTED = auto()
    PARTIALLY_SUPPORTED = auto()
    UNVERIFIED = auto()
    ABSTAINED = auto()
    UNSUPPORTED = auto()
    INFERRED = auto()


class AbstentionReason(Enum):
    NO_PASSAGES = auto()
    NOT_RELEVANT = auto()
    NOT_SUPPORTED = auto()
    NOT_USEFUL = auto()
    REJECTED = auto()


class MemoryKind(Enum):
    ANSWER = auto()
    RATIONALE = auto()
    SUMMARY = auto()
    GAP = auto()
    STATEMENT = auto()


@dataclass(frozen=True)
class Hit:
    passage_id: str
    reflections: tuple[Reflection, ...] = ()
    score: float = 0.0


@dataclass(frozen=True)
class Candidate:
    id: str
    sequence: float | None = None
    final: bool = False
    choice: int | None = None
    fragment_words: int = 0
    cut_short: bool = False
    passage_ids: tuple[str, ...] = ()
    overruled: bool = False


@dataclass(frozen=True)
class Recalled:
    kind: MemoryKind
    passage_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    """An action that was carried out, and its result."""

    action: Action
    reflections: tuple[Reflection, ...] = ()
    hits: tuple[Hit, ...] = ()
    candidate: Candidate | None = None
    memories: tuple[Recalled, ...] = ()
    sentences: tuple[Candidate, ...] = ()
    confidence: float | None = None
    part_count: int = 0
    role: SentenceRole | None = None
    signals: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Decision:
    kind: DecisionKind
    reason: str
    candidate_id: str = ""
    passage_id: str = ""


@dataclass(frozen=True)
class Release:
    """A segment that is final, and may be sent to the caller."""

    candidate_id: str
    support: float
    outcome: Outcome


@dataclass(frozen=True)
class Verdict:
    """How the request ended."""

    outcome: Outcome
    retrieved: bool
    reason: AbstentionReason | None = None
    nearest: tuple[str, ...] = ()
    continued: bool = False
    rationale: tuple[Release, ...] = ()
    confidence: float | None = None
    form: Form | None = None
    unanswered: tuple[int, ...] = ()


@dataclass(frozen=True)
class Selection:
    """All that follows from the steps so far: either more actions, or a verdict."""

    decisions: tuple[Decision, ...]
    released: tuple[Release, ...]
    actions: tuple[Action, ...] = ()
    verdict: Verdict | None = None
