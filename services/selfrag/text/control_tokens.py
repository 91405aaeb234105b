"""Keeps users' text from passing for a prompt's control tokens or delimiters."""

import re
from collections.abc import Callable, Iterable

from selfrag.algorithm.tokens import MARKERS
from selfrag.text.words import words

# Model servers do not list their control tokens, so these match by shape: <|im_end|>, </s>, <<SYS>>, [INST].
# "![](...)" is escaped too, because TGI fetches its address if the model takes images.
_SHAPES = (r"<(?=[^\s<>@]{1,60}>)", r"\[(?=/?g?[A-Z_]{3,30}\])", r"!(?=\[\]\()")
# Tokenizers may drop invisible characters, and fold wide quotation marks to plain ones.
_QUOTE_BEFORE_QUOTE = re.compile(r'["“”＂](?=[\x00-\x08\xad\u200b-\u200f\u2060\ufeff]*["“”＂])')
_BRACKETED = re.compile(r"\[([^\[\]]{1,40})\]")
_TOKEN_WORDS = [words(token) for token in MARKERS if token.startswith("[")]


def has_reflection_token(text: str) -> bool:
    """Case and spacing do not matter, but for a single word in lower case, as in "the [relevant] court"."""
    names = (name.strip() for name in _BRACKETED.findall(text))
    return any(words(name) in _TOKEN_WORDS and not (name.isalpha() and name.islower()) for name in names)


def control_token_escaper(control_tokens: Iterable[str], shapes: Iterable[str] = ()) -> Callable[[str], str]:
    tokens = [token for token in control_tokens if len(token.strip()) > 1]
    starts = [f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in tokens]
    pattern = re.compile("|".join([*starts, *shapes]) or "(?!)")
    return lambda text: pattern.sub(r"\g<0> ", text)


escape_by_shape = control_token_escaper(MARKERS, _SHAPES)


def as_data(text: str) -> str:
    """Put text between triple quotes that it cannot close."""
    return "\n".join(['"""', _QUOTE_BEFORE_QUOTE.sub(r"\g<0> ", text), '"""'])
