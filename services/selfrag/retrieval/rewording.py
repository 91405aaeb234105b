"""Rewords a query to match the documents that its sender may read.

It corrects a word that is in no document but is one typo away from a word that is. It also spells out
an abbreviation that a document defines.
"""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from string import ascii_lowercase

from selfrag.text.passages import with_heading
from selfrag.v1.passage_pb2 import Passage

Finder = Callable[[str], Awaitable[Sequence[Passage]]]
"""Returns passages that hold any of a text's words."""

_WORD = re.compile(r"(?<![\w-])[A-Za-z]{2,24}\d*(?![\w-])")
_DOCUMENT_WORD = re.compile(r"[A-Za-z]+(?:-\d+)?")
# Each word that is looked up costs a search.
_MAX_WORDS = 8
_SHORTEST_CORRECTED = 4
_LONGEST_ABBREVIATION = 6


async def reword(query: str, find: Finder, is_common: Callable[[str], bool]) -> tuple[str, list[Passage]]:
    """Return the new query, and the passages that it took definitions from."""
    unusual = [word for word in dict.fromkeys(_WORD.findall(query)) if word.isupper() or not is_common(word)]
    changes, sources = {}, []
    for word in unusual[:_MAX_WORDS]:
        # The search also finds other forms of a word, and some misspellings pass for one.
        whole = re.compile(rf"\b{word}s?\b", re.IGNORECASE)
        passages = [passage for passage in await find(word) if whole.search(with_heading(passage))]
        if not passages:
            changes[word] = await _corrected(word, find)
        elif len(word) <= _LONGEST_ABBREVIATION and (found := next(_definitions(word, passages), None)):
            meaning, source = found
            if meaning.casefold() not in query.casefold():
                changes[word] = f"{word} ({meaning})"
                sources.append(source)
    return _WORD.sub(lambda found: changes.get(found[0], found[0]), query), sources


async def _corrected(word: str, find: Finder) -> str:
    # A capitalised word is probably a name, and must not be corrected to a different name.
    if len(word) < _SHORTEST_CORRECTED or (word.isalpha() and not word.islower()):
        return word
    variants = set(_variants(word.lower()))
    used = (
        found
        for passage in await find(" ".join(variants))
        for found in _DOCUMENT_WORD.findall(with_heading(passage))
    )
    counts = Counter(found.lower() for found in used if found.lower() in variants)
    return max(sorted(counts), key=counts.__getitem__, default=word)


def _variants(word: str) -> Iterator[str]:
    """Each spelling that is one typo away and has the same first letter. A code's digits never change."""
    if not word.isalpha():
        yield re.sub(r"(?=\d)", "-", word, count=1)
        return
    for at in range(1, len(word) + 1):
        head, tail = word[:at], word[at:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        yield from (head + letter + rest for letter in ascii_lowercase for rest in (tail, tail[1:]))


def _definitions(word: str, passages: Sequence[Passage]) -> Iterator[tuple[str, Passage]]:
    """Yield the phrases that stand beside the abbreviation and whose initials spell it."""
    short = re.escape(word.upper())
    phrase = r"[ -](?:(?:of|and|for|the|&) )?".join(rf"(?i:{letter})[a-z]+" for letter in word.lower())
    pattern = re.compile(
        rf"\b({phrase})\W{{1,4}}(?:or )?{short}s?\b|\b{short}\W{{1,4}}(?:\w+ ){{0,3}}?({phrase})"
    )
    for passage in passages:
        if found := pattern.search(with_heading(passage)):
            yield found[1] or found[2], passage
