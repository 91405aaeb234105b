"""Makes a segment into a claim that stands alone, so that the support critic judges what it means.

"Denver" is entailed by any passage that mentions Denver, and "He resigned" by anyone's resignation.
"""

import re
from collections.abc import Awaitable, Callable, Sequence

from selfrag.text.sentences import with_question
from selfrag.text.words import stems

# Given the earlier text, a sentence and a pronoun in it, names what the pronoun refers to.
Resolver = Callable[[str, str, str], Awaitable[str]]

_PRONOUN = re.compile(r"\b(?:[Hh]e|[Ss]he|[Ii]t|[Tt]hey|[Hh]im|[Tt]hem|([Hh]is|[Ii]ts|[Tt]heir|Her))\b")
_CONTEXT_CHARACTERS = 600


async def make_claim(question: str, earlier: Sequence[str], sentence: str, resolve: Resolver) -> str:
    if not earlier:
        question_stems = stems(question)
        restates = len(question_stems & stems(sentence)) > len(question_stems) / 2
        return sentence if restates or not question_stems else with_question(question, sentence)
    return await without_pronoun(" ".join([question, *earlier]), sentence, resolve)


async def without_pronoun(before: str, sentence: str, resolve: Resolver) -> str:
    """Replace the sentence's first pronoun with the words `before` it that it refers to."""
    found = _PRONOUN.search(sentence)
    if found is None:
        return sentence
    before = before.strip()[-_CONTEXT_CHARACTERS:]
    referent = (await resolve(before, sentence, found[0])).strip(" .\"'\n")
    # The model may only point at words that are there, so it cannot change what the sentence says.
    named = re.search(rf"(?<!\w){re.escape(referent)}(?!\w)", before, re.IGNORECASE) if referent else None
    if named and not _PRONOUN.fullmatch(named[0]):
        return sentence[: found.start()] + named[0] + ("'s" if found[1] else "") + sentence[found.end() :]
    return sentence
