"""Classifies short texts with scikit-learn's logistic regression, fitted to a few hundred examples."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from selfrag.errors import SelfRagError
from selfrag.inference.encoder import Encoder, softmax
from selfrag.runtime.files import replacing

_TOKEN = re.compile(r"\w+|[?,.:!;]")
_INVERSE_PENALTY = 100
# The lengths of the two embeddings in a text's features. The n-grams have length 1.
_WHOLE, _OUTLINE = 0.8, 0.4
# Part of the cached weights' name: raise it when the features change.
_FORMAT_VERSION = 1
_CRITIC_CHARACTERS = 600


class Probe:
    """An embedding mostly captures the topic, so a text's opening and common words are features too."""

    def __init__(self, embed: Callable[[str], ArrayLike], path: Path, cache: Path | None = None) -> None:
        """Fit to the lines at `path`, each under a "[label]" line. `cache` is the embedder's folder."""
        self._embed = embed
        examples = path.read_text(encoding="utf-8")
        texts, labels = zip(*_labelled(examples), strict=True)
        self._labels = sorted(set(labels))
        counts = Counter(token for text in texts for token in set(_TOKEN.findall(text.lower())))
        self._common = {token for token, count in counts.items() if count > 1}
        known = sorted({gram for text in texts for gram in self._ngrams(text)})
        self._columns = {gram: column for column, gram in enumerate(known)}

        digest = hashlib.sha256(examples.encode()).hexdigest()[:12]
        saved = cache / f"probe-{digest}-v{_FORMAT_VERSION}.txt" if cache else None
        self._weights = np.loadtxt(saved) if saved and saved.exists() else self._fit(texts, labels)
        if saved and not saved.exists():
            # A read-only cache only costs the next start a few seconds.
            with suppress(OSError, SelfRagError), replacing(saved) as file:
                os.fchmod(file.fileno(), 0o644)  # Another user may run the models from this cache.
                np.savetxt(file, self._weights)

    def probabilities(self, text: str) -> dict[str, float]:
        shares = softmax(self._weights @ np.append(self._features(text), 1))
        return dict(zip(self._labels, shares.tolist(), strict=True))

    def _fit(self, texts: tuple[str, ...], labels: tuple[str, ...]) -> NDArray[np.float64]:
        """Return a row of weights for each label, with the intercept last."""
        from sklearn.linear_model import LogisticRegression  # Slow to import, and unused with a cache.

        model = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", max_iter=1000)
        model.fit([self._features(text) for text in texts], labels)
        weights = np.column_stack([model.coef_, model.intercept_])
        # With two labels, scikit-learn gives the log-odds of the second alone.
        return np.vstack([np.zeros_like(weights), weights]) if len(weights) == 1 else weights

    def _features(self, text: str) -> NDArray[np.float64]:
        words, last = text.split(), text.rstrip()[-1:]
        outline = " ".join(words[:2]) + (last if len(words) > 2 and not last.isalnum() else "")
        ngrams = np.zeros(len(self._columns))
        ngrams[[self._columns[gram] for gram in self._ngrams(text) if gram in self._columns]] = 1
        parts = ((_WHOLE, self._embed(text)), (_OUTLINE, self._embed(outline)), (1, ngrams))
        return np.concatenate([np.multiply(part, length / np.linalg.norm(part)) for length, part in parts])

    def _ngrams(self, text: str) -> set[str]:
        """Runs of up to three tokens, in which "_" stands for any stretch of rare words."""
        masked = (token if token in self._common else "_" for token in _TOKEN.findall(text.lower()))
        tokens = ["^", *(token for token, _ in groupby(masked)), "$"]
        return {" ".join(tokens[at : at + n]) for n in (1, 2, 3) for at in range(len(tokens) - n + 1)}


class ProbeCritic:
    """The base of the critics that judge with a probe. It is fitted to `examples` on first use."""

    examples: ClassVar[Path]

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    @cached_property
    def _probe(self) -> Probe:
        return Probe(
            lambda text: self.encoder.embed(text[:_CRITIC_CHARACTERS]),
            self.examples,
            self.encoder.model.folder,
        )


def _labelled(examples: str) -> Iterator[tuple[str, str]]:
    label = ""
    for line in examples.splitlines():
        if heading := re.fullmatch(r"\[(\w+)\]", line):
            label = heading[1]
        elif line and not line.startswith("#"):
            yield line, label
