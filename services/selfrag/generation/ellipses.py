"""Lists what an elliptical follow-up in English, such as "And on Gold?", may mean. A model chooses.

Each reading is the question before it, with the new words in place of some of its own, or added to them.
"""

import re
from collections.abc import Iterator, Sequence

from selfrag.generation.grammar import ARTICLES, CLAUSE_WORDS, GRAMMAR, PREPOSITIONS

_LINK = re.compile(r"(?:(?:and|but|or|so),? )?(?:(?:what|how) about )?", re.IGNORECASE)
# These say little, so the earlier question's own preposition may stand for them. "After" is another matter.
_NEUTRAL = frozenset(["at", "for", "in", "on"])
_PHRASE_WORDS = 5
_REPLACED_WORDS = 3
# The model reads every reading whole, and a longer question has more of them.
_QUESTION_WORDS = 20
_QUESTION_CHARACTERS = 200


def phrase_of(follow_up: str) -> list[str]:
    """The words that an elliptical follow-up brings, or none if it is of another kind."""
    whole = " ".join(_words(follow_up))
    phrase = _LINK.sub("", whole, count=1).split()
    remark = "?" not in follow_up and follow_up.rstrip().endswith((".", "!"))  # Such as "Of course!"
    if remark or not 0 < len(phrase) <= _PHRASE_WORDS or len(whole) > _QUESTION_CHARACTERS:
        return []
    if phrase[0].lower() in PREPOSITIONS:
        phrase[0] = phrase[0].lower()
    elif phrase == whole.split():
        return []
    if phrase[-1] in ("one", "ones"):
        del phrase[-1]
    return [] if any(_is(word, CLAUSE_WORDS) for word in phrase) or not _bare(phrase) else phrase


def readings(before: str, follow_up: str) -> list[str]:
    asked, phrase = _words(before), phrase_of(follow_up)
    if not (phrase and 0 < len(asked) <= _QUESTION_WORDS) or len(before) > _QUESTION_CHARACTERS:
        return []
    prepositional = phrase[0] in PREPOSITIONS
    spliced = [[*asked[:start], *phrase, *asked[end:]] for start, end in _phrases(asked) if prepositional]
    if phrase[0] in _NEUTRAL or not prepositional:
        spliced += [[*asked[:start], *_bare(phrase), *asked[end:]] for start, end in _spans(asked)]
    spliced.append([*asked, *phrase] if prepositional else [*asked, "for", *phrase])
    return list(dict.fromkeys(f"{' '.join(reading)}?" for reading in spliced))


def _words(text: str) -> list[str]:
    return text.rstrip("?.! \t\r\n").split()


def _is(word: str, kind: frozenset[str]) -> bool:
    """An acronym, such as "IT" or "WHO", is no word of grammar."""
    return word.lower().replace("’", "'").partition("'")[0] in kind and not (len(word) > 1 and word.isupper())


def _bare(phrase: Sequence[str]) -> Sequence[str]:
    return next((phrase[at:] for at, word in enumerate(phrase) if not _is(word, GRAMMAR)), [])


def _spans(asked: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Each short run of words that are not grammar."""
    for start in range(len(asked)):
        for end in range(start + 1, min(start + _REPLACED_WORDS, len(asked)) + 1):
            if _is(asked[end - 1], GRAMMAR):
                break
            yield start, end


def _phrases(asked: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Each such run that follows a preposition, taken with it."""
    for start, end in _spans(asked):
        opening = start - 1 - (start > 1 and _is(asked[start - 1], ARTICLES))
        if opening >= 0 and _is(asked[opening], PREPOSITIONS):
            yield opening, end
