"""Retrieve from a logistic probe on sentence embeddings.

A small generator tells a question of fact from a task poorly. The probe is fitted on first use,
to retrieve_examples.txt, so it works with any embedder.
"""

from functools import cached_property
from importlib.resources import files

from selfrag.algorithm import tokens
from selfrag.algorithm.reflections import Reflection, Source
from selfrag.algorithm.tokens import Group
from selfrag.inference.encoder import Encoder
from selfrag.inference.probe import Probe

_CHARACTERS = 600


class RetrieveCritic:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def judge(self, question: str) -> Reflection:
        needed = self._probe.probabilities(question)["retrieve"]
        probabilities = {tokens.RETRIEVAL: needed, tokens.NO_RETRIEVAL: 1 - needed, tokens.CONTINUE: 0.0}
        return Reflection(Group.RETRIEVE, Source.CRITIC, probabilities, self.encoder.model.identity)

    @cached_property
    def _probe(self) -> Probe:
        return load_probe(self.encoder, "retrieve_examples.txt")


def load_probe(encoder: Encoder, examples: str) -> Probe:
    """Fit a probe to one of this package's files of examples."""
    text = (files(__package__) / examples).read_text(encoding="utf-8")
    return Probe(lambda query: encoder.run(encoder.encode(query[:_CHARACTERS])), text, encoder.model.folder)
