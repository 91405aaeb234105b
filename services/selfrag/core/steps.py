"""What the loop reads and writes. These mirror protos/selfrag/v1/trace.proto, less the text."""

from dataclasses import dataclass
from enum import Enum, auto

from selfrag.core.reflections import Reflection
from selfrag.core.tokens import Form


class ActionKind(Enum):
    RETRIEVE = auto()
    SEARCH = auto()
    RELEVANCE = auto()
    GENERATE = auto()
    UTILITY = auto()
    SUPPORT = auto()
    CLASSIFY = auto()
    RESOLVE = auto()
    RECALL = auto()
    CONFIDENCE = auto()


class CandidateKind(Enum):
    PASSAGE = auto()
    JOINT = auto()
    QUOTE = auto()
    NO_RETRIEVAL = auto()
    REVISION = auto()
    PLAIN = auto()
    STATEMENT = auto()
    RATIONALE = auto()
    CONCLUSION = auto()
    CONTEXT = auto()
    VERDICT = auto()
    REPLY = auto()
    DRAFT = auto()
    REPAIR = auto()
    SOURCE = auto()
    OMISSION = auto()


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


class MemoryKind(Enum):
    ANSWER = auto()
    RATIONALE = auto()
    SUMMARY = auto()
    GAP = auto()
    STATEMENT = auto()


@dataclass(frozen=True)
class Action:
    kind: ActionKind
    after: str = ""
    attempt: int = 0
    limit: int = 0
    passage_ids: tuple[str, ...] = ()
    candidate_kind: CandidateKind | None = None
    candidate_id: str = ""
    dense: bool = False
    critic: bool = False
    generator: bool = False
    continued: bool = False
    hop: int = 0
    part: int = 0
    form: Form | None = None
    affirms: bool = False


@dataclass(frozen=True)
class Hit:
    passage_id: str
    reflections: tuple[Reflection, ...] = ()


@dataclass(frozen=True)
class Candidate:
    id: str
    sequence: float | None = None
    final: bool = False
    choice: int | None = None
    fragment_words: int = 0
    cut_short: bool = False
    passage_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recalled:
    kind: MemoryKind
    passage_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    action: Action
    reflections: tuple[Reflection, ...] = ()
    hits: tuple[Hit, ...] = ()
    candidate: Candidate | None = None
    memories: tuple[Recalled, ...] = ()
    sentences: tuple[Candidate, ...] = ()
    confidence: float | None = None
    part_count: int = 0
    role: SentenceRole | None = None


@dataclass(frozen=True)
class Decision:
    kind: DecisionKind
    reason: str
    candidate_id: str = ""
    passage_id: str = ""


@dataclass(frozen=True)
class Release:
    candidate_id: str
    support: float
    outcome: Outcome


@dataclass(frozen=True)
class Verdict:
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
