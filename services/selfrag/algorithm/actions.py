"""The work that the loop can ask the gateway for. Each action's result comes back as a `Step`.

On the wire they all share the `Action` message of protos/selfrag/v1/trace.proto. Three fields recur:

- `after` is the id of the candidate that ends the answer so far, or "" at its start.
- `part` numbers a part of the question from 1. It is 0 for the whole question.
- `generator` asks the language model for a judgment in place of the independent critic.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

from selfrag.algorithm.tokens import Form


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
    REVIEW = auto()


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
    CONFLICT = auto()


@dataclass(frozen=True, kw_only=True)
class Resolve:
    """Rewrite a follow-up so that it stands alone. The gateway does this before the loop starts."""

    kind: ActionKind = field(default=ActionKind.RESOLVE, init=False)


@dataclass(frozen=True, kw_only=True)
class Recall:
    """Fetch a conversation's memories. The gateway does this before the loop starts."""

    kind: ActionKind = field(default=ActionKind.RECALL, init=False)


@dataclass(frozen=True, kw_only=True)
class ApplyReviews:
    """Fetch reviewers' verdicts on the question, if any stand. The gateway does this before the loop."""

    kind: ActionKind = field(default=ActionKind.REVIEW, init=False)


@dataclass(frozen=True, kw_only=True)
class Classify:
    """Judge which form of answer the question calls for, and split it into parts."""

    kind: ActionKind = field(default=ActionKind.CLASSIFY, init=False)
    part: int = 0
    critic: bool = True


@dataclass(frozen=True, kw_only=True)
class JudgeRetrieve:
    """Judge whether the next segment needs a search, or can continue with these passages."""

    kind: ActionKind = field(default=ActionKind.RETRIEVE, init=False)
    after: str = ""
    passage_ids: tuple[str, ...] = ()
    critic: bool = False


@dataclass(frozen=True, kw_only=True)
class Search:
    """Find passages."""

    kind: ActionKind = field(default=ActionKind.SEARCH, init=False)
    limit: int
    after: str = ""
    part: int = 0
    attempt: int = 0
    """0 searches for the question, and n for its nth rewrite."""
    hop: int = 0
    passage_ids: tuple[str, ...] = ()
    """For a hop, the passages that its query is formed from."""
    dense: bool = False
    """Leave BM25 out."""


@dataclass(frozen=True, kw_only=True)
class JudgeRelevance:
    """Judge IsRel for each passage."""

    kind: ActionKind = field(default=ActionKind.RELEVANCE, init=False)
    passage_ids: tuple[str, ...]
    after: str = ""
    part: int = 0
    hop: int = 0
    generator: bool = False


@dataclass(frozen=True, kw_only=True)
class Quote:
    """Choose the sentences of these passages that answer the question."""

    kind: ActionKind = field(default=ActionKind.GENERATE, init=False)
    candidate_kind: CandidateKind = field(default=CandidateKind.QUOTE, init=False)
    passage_ids: tuple[str, ...]
    part: int = 0
    form: Form | None = None
    limit: int = 0
    """In words."""
    candidate_id: str = ""
    """The quote that answers an earlier part, which this one must not repeat."""


@dataclass(frozen=True, kw_only=True)
class WriteVerdict:
    """Make "Yes." or "No." a candidate, so that the support critic can judge it."""

    kind: ActionKind = field(default=ActionKind.GENERATE, init=False)
    candidate_kind: CandidateKind = field(default=CandidateKind.VERDICT, init=False)
    affirms: bool
    candidate_id: str
    """The quote of the rule."""
    passage_ids: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Reply:
    """Reply to a greeting or to thanks."""

    kind: ActionKind = field(default=ActionKind.GENERATE, init=False)
    candidate_kind: CandidateKind = field(default=CandidateKind.REPLY, init=False)
    form: Form


@dataclass(frozen=True, kw_only=True)
class FindConflict:
    """Quote a sentence of these passages that contradicts what the released segments cite."""

    kind: ActionKind = field(default=ActionKind.GENERATE, init=False)
    candidate_kind: CandidateKind = field(default=CandidateKind.CONFLICT, init=False)
    passage_ids: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Generate:
    """Write any other kind of candidate."""

    kind: ActionKind = field(default=ActionKind.GENERATE, init=False)
    candidate_kind: CandidateKind
    after: str = ""
    part: int = 0
    passage_ids: tuple[str, ...] = ()
    candidate_id: str = ""
    """The candidate to revise or replace, the rationale to conclude, or the quote to take a fact from."""
    continued: bool = False
    """The passages are those of the segment before, with no new search."""


@dataclass(frozen=True, kw_only=True)
class JudgeUtility:
    """Judge IsUse for the answer up to a candidate."""

    kind: ActionKind = field(default=ActionKind.UTILITY, init=False)
    candidate_id: str
    after: str = ""
    part: int = 0
    generator: bool = False


@dataclass(frozen=True, kw_only=True)
class JudgeSupport:
    """Judge IsSup for a candidate."""

    kind: ActionKind = field(default=ActionKind.SUPPORT, init=False)
    candidate_id: str
    after: str = ""
    generator: bool = False


@dataclass(frozen=True, kw_only=True)
class EstimateConfidence:
    """Combine a candidate's judgments into the probability that it is right and whole."""

    kind: ActionKind = field(default=ActionKind.CONFIDENCE, init=False)
    candidate_id: str
    part: int = 0


# A message is read as the first variant that it matches, so `Generate` follows its special cases.
Action = (
    Resolve
    | Recall
    | ApplyReviews
    | Classify
    | JudgeRetrieve
    | Search
    | JudgeRelevance
    | Quote
    | WriteVerdict
    | Reply
    | FindConflict
    | Generate
    | JudgeUtility
    | JudgeSupport
    | EstimateConfidence
)
