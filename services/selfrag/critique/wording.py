"""How much of a claim's wording the evidence has. Wording alone never shows support."""

import re

from selfrag.text.words import is_content_word, stems, words

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_CAPITALISED = re.compile(r"(?<=[\w,] )[A-Z]\w+")


def has_new_name(text: str, evidence: str) -> bool:
    return bool(stems(" ".join(_CAPITALISED.findall(text))) - stems(evidence))


def coverage(text: str, evidence: str) -> float:
    """Return the share of the text's content words that the evidence has."""
    content = {word for word in stems(text) if is_content_word(word)}
    return len(content & stems(evidence)) / len(content) if content else 1.0


def has_new_number(text: str, evidence: str) -> bool:
    """Whether the text has digits that the evidence has neither as digits nor as a word."""
    known = {_plain(_DIGITS.get(word, word)) for word in words(evidence)}
    return any(word[0].isdigit() and _plain(word) not in known for word in words(text))


def _plain(number: str) -> str:
    return number.replace(",", "").removesuffix(".00").lstrip("0")
