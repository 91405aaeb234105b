"""How a text compares with gold answers. Evaluation and training use this, and answering never does."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

LEADING_WORDS = 20
"""Only this many words are graded. Otherwise quoting a whole passage would count as a right answer."""

_ARTICLES = {"a", "an", "the"}
# Scripts without spaces count by the character.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\d+\.\d+|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def is_correct(text: str, answers: Sequence[str]) -> bool:
    """Whether one of the answers is among the first words. Yes and no must come first."""
    words = normalised(text)[:LEADING_WORDS]
    return any(
        _contains(words[:1] if gold in (["yes"], ["no"]) else words, gold)
        for gold in map(normalised, answers)
    )


def mentions(text: str, answers: Sequence[str]) -> bool:
    """Whether one of the answers is anywhere in the text, as whole words."""
    words = normalised(text)
    return any(_contains(words, gold) for gold in map(normalised, answers))


def f1(text: str, answers: Sequence[str]) -> float:
    """The overlap of words with the closest answer."""
    words, golds = Counter(normalised(text)), [Counter(normalised(answer)) for answer in answers]
    return max(
        (2 * (words & gold).total() / (words.total() + gold.total()) for gold in golds if gold), default=0
    )


def normalised(text: str) -> list[str]:
    """The words without case, punctuation, articles, commas between thousands, or a fraction of zero."""
    found = _WORD.findall(
        re.sub(r"(\d),(?=\d{3}(?!\w))", r"\1", unicodedata.normalize("NFKC", text).casefold())
    )
    found = [re.sub(r"\.0+$", "", word) for word in found]
    return [word for word in found if word not in _ARTICLES] or found


def _contains(words: list[str], gold: list[str]) -> bool:
    return bool(gold) and any(words[at : at + len(gold)] == gold for at in range(len(words)))
