"""Escapes control tokens in users' text by putting a space inside them."""

import re
from collections.abc import Callable, Iterable

from selfrag.algorithm.tokens import MARKERS

# Model servers do not list their control tokens, so these match by shape: <|im_end|>, </s>, <<SYS>>, [INST].
# "![](...)" is escaped too, because TGI fetches its address if the model takes images.
_SHAPES = (r"<(?=[^\s<>@]{1,60}>)", r"\[(?=/?g?[A-Z_]{3,30}\])", r"!(?=\[\]\()")


def control_token_escaper(control_tokens: Iterable[str], shapes: Iterable[str] = ()) -> Callable[[str], str]:
    tokens = [token for token in control_tokens if len(token.strip()) > 1]
    starts = [f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in tokens]
    pattern = re.compile("|".join([*starts, *shapes]) or "(?!)")
    return lambda text: pattern.sub(r"\g<0> ", text)


escape_by_shape = control_token_escaper(MARKERS, _SHAPES)
