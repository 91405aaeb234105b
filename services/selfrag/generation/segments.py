"""Cuts one segment out of what a model wrote."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.core.sentences import split_sentences
from selfrag.generation.engine import UNKNOWN, Completion


@dataclass(frozen=True)
class Cut:
    text: str
    logprobs: tuple[float, ...]
    final: bool


def has_second_sentence(text: str) -> bool:
    """True once a boundary is beyond doubt, which takes a few words of the next sentence."""
    spans = split_sentences(text)
    return len(spans) > 1 and len(text[spans[1][0] :].split()) > 2


def first_sentence(completion: Completion) -> Cut | None:
    spans = split_sentences(completion.text)
    if not spans:
        return None
    (start, end), read, logprobs = spans[0], 0, []
    for token in completion.tokens:
        if read < end:
            logprobs.append(token.logprob)
        read += len(token.text)
    # A lone sentence that hit the token limit also ends the answer: it has no whole sentence to follow.
    return Cut(completion.text[start:end], tuple(logprobs), final=len(spans) == 1)


def as_in_source(text: str, sources: Sequence[str]) -> str:
    """Restore the spelling of words that were copied from a source.

    Tokenizers move spaces and lose rare characters, turning "Łódź" into "?ód?".
    """
    if UNKNOWN not in text and any(text in source for source in sources):
        return text
    pieces = [r"\S{1,4}" if each == UNKNOWN else re.escape(each) for each in re.findall(r"\w+|\S", text)]
    if text.count(UNKNOWN) <= 4 and any(each.isalnum() for each in text):
        pattern = re.compile(r"(?<!\w)" + r"\s?".join(pieces) + r"(?!\w)")
        for source in sources:
            if found := pattern.search(source):
                return found[0]
    return " ".join(text.replace(UNKNOWN, "").split())
