"""Judges whether two questions ask the same. A wrong match is far worse than a missed one."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from selfrag.critique.quotes import Quoter
from selfrag.critique.support import SupportCritic
from selfrag.critique.wording import has_new_name, has_new_number
from selfrag.text.words import codes, is_content_word, stems, words

_MIN_SIMILARITY = 0.85
_MIN_ENTAILMENT = 0.8
# The entailment model is slow, so it reads only the most similar questions.
_COMPARED = 3
# Signs such as "€", "%" and "+", which the models hardly weigh.
_SIGN = re.compile(r"[^\w\s.,;:?!'\u2019\"“”()-]")


class ParaphraseCritic:
    def __init__(self, quoter: Quoter, support: SupportCritic) -> None:
        self._embed = quoter.embed
        self._support = support

    def find(self, question: str, others: Sequence[str]) -> dict[str, float]:
        """Return the paraphrases, each with the lower of the probabilities that one entails the other."""
        similarity = {
            other: float(self._embed(question) @ self._embed(other))
            for other in others
            if not (
                _has_own_term(question, other)
                or _has_own_term(other, question)
                or _swaps_words(question, other)
            )
        }
        nearest = sorted(similarity, key=similarity.__getitem__, reverse=True)[:_COMPARED]
        judged = {
            other: self._entailment(question, other)
            for other in nearest
            if similarity[other] >= _MIN_SIMILARITY
        }
        return {other: probability for other, probability in judged.items() if probability >= _MIN_ENTAILMENT}

    def _entailment(self, one: str, other: str) -> float:
        encoder = self._support.encoder
        if len(encoder.encode(one, other)) >= encoder.window:
            return 0.0  # They may differ in the words that the model would not read.
        return min(self._support.entailment(one, other)[0], self._support.entailment(other, one)[0])


def _has_own_term(question: str, other: str) -> bool:
    """Whether it has a number, a name, a code or a sign that the other lacks."""
    signs = set(_SIGN.findall(question)) - set(other)
    return (
        has_new_number(question, other)
        or has_new_name(question, other)
        or bool(signs or codes(question) - codes(other))
    )


def _swaps_words(question: str, other: str) -> bool:
    """Whether content words take the place of others.

    The models take "the basic plan" and "the standard plan" for synonyms, and a price list does not.
    """
    ours, theirs = words(question), words(other)
    swaps = (
        (" ".join(ours[start:end]), " ".join(theirs[other_start:other_end]))
        for change, start, end, other_start, other_end in SequenceMatcher(None, ours, theirs).get_opcodes()
        if change == "replace"
    )
    return any(
        all(map(is_content_word, words(f"{old} {new}"))) and stems(old) != stems(new) for old, new in swaps
    )
