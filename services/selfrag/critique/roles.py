"""Classifies a draft's sentence as a claim, framing or a refusal, with a probe on role_examples.txt."""

from collections.abc import Sequence
from functools import cached_property

from selfrag.algorithm.steps import SentenceRole
from selfrag.critique.retrieve import load_probe
from selfrag.critique.wording import has_new_number
from selfrag.inference.encoder import Encoder
from selfrag.inference.probe import Probe
from selfrag.text.passages import with_heading
from selfrag.v1.passage_pb2 import Passage

# Framing is not checked for support, so the probe must be this sure that a sentence is not a claim.
_LEAST_PROBABILITY = 0.7


class RoleCritic:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def judge(self, sentence: str, passages: Sequence[Passage]) -> SentenceRole:
        shares = self._probe.probabilities(sentence)
        if 1 - shares["claim"] < _LEAST_PROBABILITY:
            return SentenceRole.CLAIM
        if shares["refusal"] > shares["framing"]:
            return SentenceRole.REFUSAL
        invents = has_new_number(sentence, " ".join(map(with_heading, passages)))
        return SentenceRole.CLAIM if invents else SentenceRole.FRAMING

    @cached_property
    def _probe(self) -> Probe:
        return load_probe(self.encoder, "role_examples.txt")
