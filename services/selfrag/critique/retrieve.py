"""Retrieve from a logistic probe on sentence embeddings.

A small generator tells a question of fact from a task poorly. The probe is fitted on first use,
to retrieve_examples.txt, so it works with any embedder.
"""

from pathlib import Path

from selfrag.algorithm import tokens
from selfrag.algorithm.reflections import Reflection, Source
from selfrag.algorithm.tokens import Group
from selfrag.inference.probe import ProbeCritic


class RetrieveCritic(ProbeCritic):
    examples = Path(__file__).with_name("retrieve_examples.txt")

    def judge(self, question: str) -> Reflection:
        needed = self._probe.probabilities(question)["retrieve"]
        probabilities = {tokens.RETRIEVAL: needed, tokens.NO_RETRIEVAL: 1 - needed, tokens.CONTINUE: 0.0}
        return Reflection(Group.RETRIEVE, Source.CRITIC, probabilities, self.encoder.model.identity)
