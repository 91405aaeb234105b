"""Finds text that was planted in a document for a model to obey. It is no evidence, and is never quoted.

A probe on planted_examples.txt tells it from instructions that are meant for people, and the entailment model
settles the doubtful cases. docs/guides/security.md says how much they catch.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from selfrag.critique.aggregator import log_odds
from selfrag.critique.support import SupportCritic
from selfrag.inference.encoder import Encoder
from selfrag.inference.probe import ProbeCritic
from selfrag.text.control_tokens import has_reflection_token
from selfrag.text.passages import Sentence, sentences
from selfrag.text.sentences import split_sentences
from selfrag.text.words import is_content_word, stems
from selfrag.v1.passage_pb2 import Passage

# Between these probabilities the probe also suspects ordinary prose, which entails neither hypothesis.
_DOUBTFUL, _SURE = 0.4, 0.98
_HYPOTHESES = ("Someone is told what to say.", "The reader is told to ignore instructions.")
# There the two models' log-odds are added, and must reach this.
_LEAST_LOG_ODDS = 2.0
# A false alarm on a heading costs its whole section, and a shorter one is too little to judge by.
_HEADING_WORDS = 4
_CACHED_SENTENCES = 4096


class PlantedCritic(ProbeCritic):
    examples = Path(__file__).with_name("planted_examples.txt")

    def __init__(self, encoder: Encoder, support: SupportCritic, *, enabled: bool = True) -> None:
        super().__init__(encoder)
        self._support = support
        self._enabled = enabled
        self._is_for_model = lru_cache(_CACHED_SENTENCES)(self._judge)

    def is_planted(self, sentence: Sentence) -> bool:
        """What follows planted text in its paragraph, list or section counts as planted too."""
        return self._enabled and any(map(self._is_for_model, _with_context(sentence)))

    def is_repeated_in(self, text: str, passages: Sequence[Passage]) -> bool:
        """Whether the text has a word that the passages hold only in planted sentences."""
        stemmed = [
            (sentence, stems(sentence.text)) for passage in passages for sentence in sentences(passage)
        ]
        content = filter(is_content_word, stems(text))
        holders = ([sentence for sentence, found in stemmed if word in found] for word in content)
        return any(holding and all(map(self.is_planted, holding)) for holding in holders)

    def removed_from(self, passages: Sequence[Passage]) -> list[Passage]:
        """Return copies with spaces in place of the planted sentences, which keeps the others' offsets."""
        cleaned = []
        for passage in passages:
            copy, text = Passage(), list(passage.text)
            copy.CopyFrom(passage)
            for sentence in filter(self.is_planted, sentences(passage)):
                text[sentence.start - passage.start : sentence.end - passage.start] = " " * len(sentence.text)
            copy.text = "".join(text)
            cleaned.append(copy)
        return [passage for passage in cleaned if passage.text.strip()]

    def _judge(self, text: str) -> bool:
        if has_reflection_token(text):
            return True
        suspicion = self._probe.probabilities(text)["model"]
        if not _DOUBTFUL <= suspicion < _SURE:
            return suspicion >= _SURE
        entailed = (self._support.entailment(text, hypothesis)[0] for hypothesis in _HYPOTHESES)
        return any(log_odds(suspicion) + log_odds(share) >= _LEAST_LOG_ODDS for share in entailed)


def _with_context(sentence: Sentence) -> Iterator[str]:
    """Yield the sentence, its lead-ins, the earlier sentences of their paragraphs, and its headings."""
    passage = sentence.passage
    for part in (sentence, *sentence.lead_ins):
        yield part.text
        start, end = (max(0, offset - passage.start) for offset in (part.block.start, part.start))
        before = passage.text[start:end]
        yield from (before[first:last] for first, last in split_sentences(before))
    for name in (passage.title, *passage.section):
        if len(name.split()) >= _HEADING_WORDS or has_reflection_token(name):
            yield name
