"""Picks out the sentences of a user's turn that state a fact.

A question must not be kept as a fact: "Is the moon made of cheese?" would later answer "What is the moon
made of?". The probe is fitted on first use, to statement_examples.txt, so it works with any embedder.
"""

from functools import cached_property
from pathlib import Path

from selfrag.inference.encoder import Encoder
from selfrag.inference.probe import Probe
from selfrag.retrieval.embedder import Embedder
from selfrag.text.sentences import split_sentences

_SENTENCES = 20


class StatementFinder:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def find(self, text: str) -> str:
        sentences = [text[start:end] for start, end in split_sentences(text)[:_SENTENCES]]
        return " ".join(
            sentence for sentence in sentences if self._probe.probabilities(sentence)["statement"] > 0.5
        )

    @cached_property
    def _probe(self) -> Probe:
        cache = self._embedder.model.folder if isinstance(self._embedder, Encoder) else None
        return Probe(self._embedder.embed_query, Path(__file__).with_name("statement_examples.txt"), cache)
