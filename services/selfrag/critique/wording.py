"""How much of a claim's wording the evidence has. These are signals for the aggregator, never a judgment."""

import re

from selfrag.core.words import is_telling, stems, words
from selfrag.critique.aggregator import Signals

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_CAPITALISED = re.compile(r"(?<=[\w,] )[A-Z]\w+")


def wording_signals(text: str, evidence: str) -> Signals:
    names = stems(" ".join(_CAPITALISED.findall(text)))
    return {
        "new_name": float(bool(names - stems(evidence))),
        "new_number": float(has_new_number(text, evidence)),
    }


def coverage(text: str, evidence: str) -> float:
    """The share of the text's telling words that the evidence has."""
    telling = {word for word in stems(text) if is_telling(word)}
    return len(telling & stems(evidence)) / len(telling) if telling else 1.0


def has_new_number(text: str, evidence: str) -> bool:
    """Whether the text has digits that the evidence has neither as digits nor as a word."""
    known = {_plain(_DIGITS.get(word, word)) for word in words(evidence)}
    return any(word[0].isdigit() and _plain(word) not in known for word in words(text))


def _plain(number: str) -> str:
    return number.replace(",", "").removesuffix(".00").lstrip("0")
