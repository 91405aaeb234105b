"""How a text compares with gold answers. Evaluation and training use this, and answering never does."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from selfrag.text.words import is_content_word, stems

LEADING_WORDS = 20
"""Only this many words are graded. Otherwise quoting a whole passage would count as a right answer."""

_LONG_WORDS = 130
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


def coverage(text: str, answers: Sequence[str], question: str) -> float:
    """For a long answer: the share of a gold answer's own words that the text has. Its verdict must match.

    The text is read only to twice the gold answer's length, or to `_LONG_WORDS` if that is more.
    """
    said, shares = normalised(text), [0.0]
    for answer in answers:
        gold = normalised(answer)
        own = stems(answer) - stems(question)
        wanted = set(filter(is_content_word, own)) or own or stems(answer)
        read = " ".join(text.split()[: max(_LONG_WORDS, 2 * len(gold))])
        if {*said[:1], *gold[:1]} != {"yes", "no"}:
            shares.append(len(wanted & stems(read)) / len(wanted))
    return max(shares)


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
