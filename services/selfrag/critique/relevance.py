"""IsRel from a cross-encoder."""

from functools import lru_cache

from selfrag.algorithm.reflections import Reflection, Source, binary
from selfrag.algorithm.tokens import Group
from selfrag.critique.aggregator import probability
from selfrag.inference.encoder import Encoder

# A follow-up is judged both alone and with its context. Alone weighs more, so that a new topic wins.
_ALONE_WEIGHT = 0.55
_CACHED_PAIRS = 2048


class RelevanceCritic:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        # The search for a conflict asks again about the sentences that were ranked for the quote.
        self._log_odds = lru_cache(_CACHED_PAIRS)(self._run)

    def judge(self, query: str, text: str, context: str = "") -> Reflection:
        relevance = probability(self.log_odds(query, text, context))
        return binary(Group.IS_REL, Source.CRITIC, self.encoder.model.identity, relevance)

    def log_odds(self, query: str, text: str, context: str = "") -> float:
        return sum(weight * self._log_odds(reading, text) for reading, weight in readings(query, context))

    def _run(self, query: str, text: str) -> float:
        logits = self.encoder.run(self.encoder.encode(query, text))
        # A reranker has one logit, which is the log-odds, or two, of which the last means relevant.
        return float(logits[0] if len(logits) == 1 else logits[-1] - logits[0])


def readings(query: str, context: str) -> list[tuple[str, float]]:
    """The ways to read a query, each with its weight."""
    return [(query, _ALONE_WEIGHT), (f"{query} {context}", 1 - _ALONE_WEIGHT)] if context else [(query, 1.0)]
