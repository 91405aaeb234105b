"""IsRel from a cross-encoder."""

import numpy as np

from selfrag.core.reflections import Reflection, Source, binary
from selfrag.core.tokens import Group
from selfrag.runtime.models.encoder import Encoder, softmax

# A follow-up is read alone and with its context. Alone weighs more, so that a new topic beats the old one.
_ALONE = 0.55


class RelevanceCritic:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def judge(self, query: str, text: str, context: str = "") -> Reflection:
        relevance = self.probability(query, text)
        if context:
            relevance = _ALONE * relevance + (1 - _ALONE) * self.probability(f"{query} {context}", text)
        return binary(Group.IS_REL, Source.CRITIC, self.encoder.model.identity, relevance)

    def probability(self, query: str, text: str) -> float:
        logits = self.encoder.run(self.encoder.encode(query, text))
        # A reranker has one logit, which is the log-odds, or two, of which the last means relevant.
        return float(softmax(np.append(np.float32(0), logits) if len(logits) == 1 else logits)[-1])
