"""IsRel from a cross-encoder."""

import numpy as np

from selfrag.core.reflections import Reflection, Source, binary
from selfrag.core.tokens import Group
from selfrag.runtime.models.encoder import Encoder, softmax


class RelevanceCritic:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def judge(self, query: str, text: str) -> Reflection:
        return binary(Group.IS_REL, Source.CRITIC, self.encoder.model.identity, self.probability(query, text))

    def probability(self, query: str, text: str) -> float:
        logits = self.encoder.run(self.encoder.encode(query, text))
        # A reranker has one logit, which is the log-odds, or two, of which the last means relevant.
        return float(softmax(np.append(np.float32(0), logits) if len(logits) == 1 else logits)[-1])
