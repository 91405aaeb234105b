"""Lists what an elliptical follow-up in English, such as "And on Gold?", may mean. A model chooses.

Each reading is the question before it, with the new words in place of some of its own, or added to them.
"""

import re
from collections.abc import Iterator, Sequence

_LINK = re.compile(r"(?:(?:and|but|or|so),? )?(?:(?:what|how) about )?", re.IGNORECASE)
# These prepositions carry little meaning, so the earlier question's own may be kept. "After" may not.
_NEUTRAL = frozenset(["at", "for", "in", "on"])
_PHRASE_WORDS = 5
_REPLACED_WORDS = 3
# The model scores every reading in full, and a longer question has more readings.
_QUESTION_WORDS = 20
_QUESTION_CHARACTERS = 200


def _listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


# English function words, which tie a follow-up to the turn before it and name nothing themselves.
ARTICLES = _listed("a an the my our your")
PREPOSITIONS = _listed(
    "about after at before by during for from in inside of on outside over to under with within without"
)
PRONOUNS = _listed("i me we you he him his she her it its they them their this that these those there")
VERBS = _listed("am is are was were be been do does did has have had can could must should will would")
QUESTION_WORDS = _listed("what how who whom whose which when where why")
LINKS = _listed("and but or so also then")

CLAUSE_WORDS = PRONOUNS | VERBS | QUESTION_WORDS | _listed("if not")
"""A follow-up with one of these is more than a phrase."""
GRAMMAR = ARTICLES | PREPOSITIONS | LINKS | CLAUSE_WORDS


def phrase_of(follow_up: str) -> list[str]:
    """Return the new words of an elliptical follow-up, or none if the follow-up is not elliptical."""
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
    return [] if any(_is_in(word, CLAUSE_WORDS) for word in phrase) or not _bare(phrase) else phrase


def readings(before: str, follow_up: str) -> list[str]:
    earlier, phrase = _words(before), phrase_of(follow_up)
    if not (phrase and 0 < len(earlier) <= _QUESTION_WORDS) or len(before) > _QUESTION_CHARACTERS:
        return []
    prepositional = phrase[0] in PREPOSITIONS
    spliced = [
        [*earlier[:start], *phrase, *earlier[end:]] for start, end in _phrases(earlier) if prepositional
    ]
    if phrase[0] in _NEUTRAL or not prepositional:
        spliced += [[*earlier[:start], *_bare(phrase), *earlier[end:]] for start, end in _spans(earlier)]
    spliced.append([*earlier, *phrase] if prepositional else [*earlier, "for", *phrase])
    return list(dict.fromkeys(f"{' '.join(reading)}?" for reading in spliced))


def _words(text: str) -> list[str]:
    return text.rstrip("?.! \t\r\n").split()


def _is_in(word: str, kind: frozenset[str]) -> bool:
    """Whether the word is in the set. An acronym such as "IT" or "WHO" never is."""
    return word.lower().replace("’", "'").partition("'")[0] in kind and not (len(word) > 1 and word.isupper())


def _bare(phrase: Sequence[str]) -> Sequence[str]:
    return next((phrase[at:] for at, word in enumerate(phrase) if not _is_in(word, GRAMMAR)), [])


def _spans(earlier: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the span of each short run of words that are not function words."""
    for start in range(len(earlier)):
        for end in range(start + 1, min(start + _REPLACED_WORDS, len(earlier)) + 1):
            if _is_in(earlier[end - 1], GRAMMAR):
                break
            yield start, end


def _phrases(earlier: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the span of each such run that follows a preposition, with the preposition included."""
    for start, end in _spans(earlier):
        opening = start - 1 - (start > 1 and _is_in(earlier[start - 1], ARTICLES))
        if opening >= 0 and _is_in(earlier[opening], PREPOSITIONS):
            yield opening, end
