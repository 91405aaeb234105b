"""Classifies a draft's sentence as a claim, framing or a refusal, with a probe on role_examples.txt."""

from collections.abc import Sequence
from pathlib import Path

from selfrag.algorithm.steps import SentenceRole
from selfrag.critique.wording import has_new_number
from selfrag.inference.probe import ProbeCritic
from selfrag.text.passages import with_heading
from selfrag.v1.passage_pb2 import Passage

# Framing is not checked for support, so the probe must be this sure that a sentence is not a claim.
_LEAST_PROBABILITY = 0.7


class RoleCritic(ProbeCritic):
    examples = Path(__file__).with_name("role_examples.txt")

    def judge(self, sentence: str, passages: Sequence[Passage]) -> SentenceRole:
        shares = self._probe.probabilities(sentence)
        if 1 - shares["claim"] < _LEAST_PROBABILITY:
            return SentenceRole.CLAIM
        if shares["refusal"] > shares["framing"]:
            return SentenceRole.REFUSAL
        invents = has_new_number(sentence, " ".join(map(with_heading, passages)))
        return SentenceRole.CLAIM if invents else SentenceRole.FRAMING
