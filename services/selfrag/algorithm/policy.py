"""The loop's thresholds, weights and limits. protos/selfrag/v1/policy.proto explains each field."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from selfrag.errors import InvalidInputError


class RetrievalMode(Enum):
    ADAPTIVE = auto()
    ALWAYS = auto()
    NEVER = auto()


class Strategy(Enum):
    SELF_RAG = auto()
    PLAIN = auto()
    INSTRUCT_RAG = auto()


RANGES: dict[str, tuple[float, float]] = {
    "retrieve_threshold": (0, 1),
    "passages": (1, 20),
    "min_search_share": (0, 1),
    "relevance_threshold": (0, 1),
    "max_query_rewrites": (0, 3),
    "max_hops": (0, 3),
    "memories": (0, 20),
    "max_candidates": (1, 50),
    "joint_passages": (0, 10),
    "max_new_tokens": (1, 1024),
    "relevance_weight": (0, 10),
    "support_weight": (0, 10),
    "utility_weight": (0, 10),
    "beam_width": (1, 8),
    "max_segments": (1, 200),
    "min_support": (0, 1),
    "support_threshold": (0, 1),
    "min_utility": (-1, 1),
    "min_conviction": (0, 1),
    "max_revisions": (0, 3),
    "max_retries": (0, 3),
    "min_confidence": (0, 1),
    "sure_confidence": (0, 1),
    "verdict_confidence": (0, 1),
    "max_draft_tokens": (1, 8192),
    "fact_threshold": (0, 1),
    "max_quote_words": (10, 1000),
    "max_list_words": (10, 500),
    "overrule_threshold": (0, 1),
    "conflict_threshold": (0, 1),
}


@dataclass(frozen=True)
class Policy:
    preset: str = "balanced"
    retrieval_mode: RetrievalMode = RetrievalMode.ADAPTIVE
    retrieve_threshold: float = 0.4
    passages: int = 6
    min_search_share: float = 0.0
    relevance_threshold: float = 0.002
    max_query_rewrites: int = 1
    max_hops: int = 1
    memories: int = 4
    early_stopping: bool = True
    max_candidates: int = 3
    allow_quotes: bool = True
    allow_unverified: bool = False
    joint_passages: int = 3
    max_new_tokens: int = 100
    relevance_weight: float = 1.0
    support_weight: float = 1.0
    utility_weight: float = 0.5
    beam_width: int = 2
    max_segments: int = 6
    min_support: float = 0.25
    support_threshold: float = 0.5
    min_utility: float = -0.6
    min_conviction: float = 0.3
    max_revisions: int = 1
    max_retries: int = 1
    use_critics: bool = True
    absent_scores_zero: bool = False
    allow_unsupported: bool = False
    allow_inferred: bool = True
    min_confidence: float = 0.35
    sure_confidence: float = 0.6
    verdict_confidence: float = 0.8
    extractive: bool = False
    draft: bool = False
    max_draft_tokens: int = 1000
    fact_threshold: float = 0.15
    max_quote_words: int = 125
    max_list_words: int = 400
    overrule_threshold: float = 0.002
    conflict_threshold: float = 0.7

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise InvalidInputError(f"the policy's {name} must be from {low} to {high}, not {value}")


_BALANCED = Policy()
PRESETS = {
    "strict": replace(
        _BALANCED,
        preset="strict",
        retrieval_mode=RetrievalMode.ALWAYS,
        min_support=0.8,
        support_threshold=0.8,
        min_utility=0.4,
        min_conviction=0.4,
        allow_inferred=False,
        min_confidence=0.7,
        sure_confidence=0.8,
        verdict_confidence=0.9,
    ),
    "balanced": _BALANCED,
    "creative": replace(
        _BALANCED,
        preset="creative",
        allow_unverified=True,
        max_segments=12,
        min_support=0.1,
        min_utility=-0.8,
        min_conviction=0,
        min_confidence=0.15,
    ),
    # Asai et al., 2023: one candidate for each passage, ranked by the generator's own reflections.
    "paper": Policy(
        preset="paper",
        retrieve_threshold=0.2,
        passages=5,
        relevance_threshold=0,
        max_query_rewrites=0,
        max_hops=0,
        memories=0,
        early_stopping=False,
        allow_quotes=False,
        joint_passages=0,
        # These two only label a segment. Each lies halfway between the scores of two IsSup tokens.
        min_support=0.25,
        support_threshold=0.75,
        min_utility=-1,
        min_conviction=0,
        max_revisions=0,
        max_retries=0,
        use_critics=False,
        absent_scores_zero=True,
        allow_unsupported=True,
        allow_inferred=False,
        min_confidence=0,
    ),
}


def preset(name: str) -> Policy:
    if name not in PRESETS:
        raise InvalidInputError(f"there is no policy preset {name[:40]!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[name]


def for_small_model(policy: Policy) -> Policy:
    """Quote rather than write, and search once, since a small generator also rewrites queries badly.

    No passage is dropped for its IsRel, because the critics go on to judge each of its sentences. One that
    the search put far behind is not judged at all, because those sentences would not be read.
    """
    if not policy.use_critics:
        return policy
    return replace(
        policy,
        extractive=True,
        min_search_share=0.5,
        relevance_threshold=0,
        max_query_rewrites=0,
        max_hops=0,
        max_retries=0,
    )


def for_drafts(policy: Policy) -> Policy:
    """Write one draft from all the passages. A capable generator can tell which of them are relevant."""
    if not policy.use_critics:
        return policy
    return replace(policy, draft=True, relevance_threshold=0, max_retries=0, max_segments=60)
