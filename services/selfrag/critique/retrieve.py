"""Retrieve from a logistic probe on sentence embeddings.

A small generator tells a question of fact from a task poorly. The probe is fitted when it loads,
to retrieve_examples.txt, so it works with any embedder.
"""

from functools import cached_property
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from selfrag.core import tokens
from selfrag.core.reflections import Reflection, Source
from selfrag.core.tokens import Group
from selfrag.runtime.models.encoder import Encoder

_PENALTY = 0.01
_NEWTON_STEPS = 10
_CHARACTERS = 600


class RetrieveCritic:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def judge(self, question: str) -> Reflection:
        needed = float(_sigmoid(self._features(question) @ self._weights))
        probabilities = {tokens.RETRIEVAL: needed, tokens.NO_RETRIEVAL: 1 - needed, tokens.CONTINUE: 0.0}
        return Reflection(Group.RETRIEVE, Source.CRITIC, probabilities, self.encoder.model.identity)

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        lines = (files(__package__) / "retrieve_examples.txt").read_text(encoding="utf-8").splitlines()
        examples = [line for line in lines if line.startswith(("+", "-"))]
        features = np.array([self._features(line[2:]) for line in examples])
        labels = np.array([line.startswith("+") for line in examples])
        # Newton's method, in the dual because there are fewer examples than dimensions.
        kernel, duals = features @ features.T, np.zeros(len(examples))
        for _ in range(_NEWTON_STEPS):
            fitted = _sigmoid(kernel @ duals)
            hessian = (fitted * (1 - fitted))[:, None] * kernel + _PENALTY * np.eye(len(examples))
            duals -= np.linalg.solve(hessian, fitted - labels + _PENALTY * duals)
        weights: NDArray[np.float64] = features.T @ duals
        return weights

    def _features(self, text: str) -> NDArray[np.float64]:
        vector = self.encoder.run(self.encoder.encode(text[:_CHARACTERS])).astype(np.float64)
        return np.append(vector / np.linalg.norm(vector), 1.0)


def _sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)
