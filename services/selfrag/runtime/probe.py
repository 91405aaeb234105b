"""A logistic probe on sentence embeddings, fitted to a few labelled examples."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

_PENALTY = 0.01
_NEWTON_STEPS = 10


class Probe:
    def __init__(self, embed: Callable[[str], ArrayLike], examples: str) -> None:
        """Fit to the lines of `examples` that start with "+ " or "- "."""
        self._embed = embed
        lines = [line for line in examples.splitlines() if line.startswith(("+", "-"))]
        features = np.array([self._features(line[2:]) for line in lines])
        labels = np.array([line.startswith("+") for line in lines])
        # Newton's method, in the dual because there are fewer examples than dimensions.
        kernel, duals = features @ features.T, np.zeros(len(lines))
        for _ in range(_NEWTON_STEPS):
            fitted = _sigmoid(kernel @ duals)
            hessian = (fitted * (1 - fitted))[:, None] * kernel + _PENALTY * np.eye(len(lines))
            duals -= np.linalg.solve(hessian, fitted - labels + _PENALTY * duals)
        self._weights = features.T @ duals

    def probability(self, text: str) -> float:
        """That the text belongs with the "+" examples."""
        return float(_sigmoid(self._features(text) @ self._weights))

    def _features(self, text: str) -> NDArray[np.float64]:
        """A whole text's embedding is mostly its topic, so its opening and last mark are embedded too."""
        words = text.split()
        last = text.rstrip()[-1:]
        outline = " ".join(words[:2]) + (last if len(words) > 2 and not last.isalnum() else "")
        vector = np.array([self._embed(text), self._embed(outline)], np.float64).ravel()
        return np.append(vector / np.linalg.norm(vector), 1.0)


def _sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)
