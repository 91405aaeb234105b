"""Keeps control tokens in users' text as text, by breaking each one with a space."""

import re
from collections.abc import Callable, Iterable

from selfrag.algorithm.tokens import MARKERS

# No server lists its control tokens, so there they go by shape: <|im_end|>, </s>, <<SYS>>, [INST].
# TGI fetches the address in "![](...)" as an image, where the model takes images.
_SHAPES = (r"<(?=[^\s<>@]{1,60}>)", r"\[(?=/?g?[A-Z_]{3,30}\])", r"!(?=\[\]\()")


def defuser(control_tokens: Iterable[str], shapes: Iterable[str] = ()) -> Callable[[str], str]:
    tokens = [token for token in control_tokens if len(token.strip()) > 1]
    starts = [f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in tokens]
    pattern = re.compile("|".join([*starts, *shapes]) or "(?!)")
    return lambda text: pattern.sub(r"\g<0> ", text)


defuse_by_shape = defuser(MARKERS, _SHAPES)
