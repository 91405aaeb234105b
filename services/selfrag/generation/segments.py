"""Cuts one segment out of what a model wrote."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from selfrag.generation.engine import UNKNOWN, Completion, Token, text_of
from selfrag.text.sentences import split_sentences
from selfrag.text.words import words


@dataclass(frozen=True)
class FirstSentence:
    text: str
    logprobs: tuple[float, ...]
    final: bool


def has_second_sentence(tokens: Sequence[Token]) -> bool:
    """Whether the first sentence has certainly ended, which takes a few words of the second."""
    text = text_of(tokens)
    spans = split_sentences(text)
    return len(spans) > 1 and len(text[spans[1][0] :].split()) > 2


def first_sentence(completion: Completion) -> FirstSentence | None:
    spans = split_sentences(completion.text)
    if not spans:
        return None
    (start, end), read, logprobs = spans[0], 0, []
    for token in completion.tokens:
        if read < end and token.logprob is not None:
            logprobs.append(token.logprob)
        read += len(token.text)
    # A lone sentence that hit the token limit also ends the answer: it has no whole sentence to follow.
    return FirstSentence(completion.text[start:end], tuple(logprobs), final=len(spans) == 1)


def whole_sentences(text: str) -> str:
    """Remove the last, unfinished sentence of a text that was cut short."""
    spans = split_sentences(text)
    return text[: spans[-2][1]] if len(spans) > 1 else ""


def named_choice(text: str, choices: Sequence[str]) -> int | None:
    """The choice that a reply names, by its letter or by its words in any case and spacing."""
    reply, listed = words(text), [words(choice) for choice in choices]
    if reply and reply in listed:
        return listed.index(reply)
    letter = re.match(r"\W*([A-Z])(?:[.:)]|\W*$)", text)
    if letter and letter[1] in ascii_uppercase[: len(choices)]:
        return ascii_uppercase.index(letter[1])
    named = [
        at for at, choice in enumerate(listed) if choice and f" {' '.join(choice)} " in f" {' '.join(reply)} "
    ]
    return named[0] if len(named) == 1 else None


def as_in_source(text: str, sources: Sequence[str]) -> str:
    """Restore the spelling of words that were copied from a source.

    Tokenizers move spaces and lose rare characters, turning "Łódź" into "?ód?".
    """
    if UNKNOWN not in text and any(text in source for source in sources):
        return text
    pieces = [r"\S{1,4}" if piece == UNKNOWN else re.escape(piece) for piece in re.findall(r"\w+|\S", text)]
    if text.count(UNKNOWN) <= 4 and any(character.isalnum() for character in text):
        pattern = re.compile(r"(?<!\w)" + r"\s?".join(pieces) + r"(?!\w)")
        for source in sources:
            if found := pattern.search(source):
                # A model that cannot see line breaks may copy a heading along with the first words.
                return re.split(r":\n(?!\n)", found[0])[-1]
    return " ".join(text.replace(UNKNOWN, "").split())
