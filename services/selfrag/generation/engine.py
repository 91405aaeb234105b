"""The small interface behind which every language model runs."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

# Stands for a character that the model's vocabulary lacks.
UNKNOWN = "\ufffd"


@dataclass(frozen=True)
class Prompt:
    user: str
    """The engine wraps it in the model's chat template, and keeps control tokens in it as text."""
    reply: str = ""
    """The start of the model's reply, which it continues."""


@dataclass(frozen=True)
class Token:
    text: str
    logprob: float


@dataclass(frozen=True)
class Completion:
    tokens: tuple[Token, ...]
    first: tuple[Token, ...]
    """The likeliest first tokens."""
    ended: bool
    """The model ended its reply, rather than being stopped."""
    input_tokens: int

    @property
    def text(self) -> str:
        return "".join(token.text for token in self.tokens)

    def label_masses(self, labels: Iterable[str]) -> Mapping[str, float]:
        """The probability that the reply opens with each label, from tokens that begin that label alone."""
        masses = dict.fromkeys(labels, 0.0)
        for token in self.first:
            piece = token.text.strip().casefold()
            begun = [label for label in masses if label.casefold().startswith(piece)]
            if len(begun) == 1 and len(piece) >= min(2, len(begun[0])):
                masses[begun[0]] += math.exp(token.logprob)
        return masses


@dataclass(frozen=True)
class Description:
    model: str
    """As "name@revision"."""
    window: int
    """The most tokens in a prompt and its completion together."""
    parallel: bool


class Engine(Protocol):
    async def describe(self) -> Description: ...

    async def count_tokens(self, prompt: Prompt) -> int: ...

    async def complete(
        self, prompt: Prompt, max_new_tokens: int, until: Callable[[str], bool] | None = None
    ) -> Completion:
        """Decode greedily. An engine that can should stop once `until` holds for the text so far."""
        ...


def defuser(control_tokens: Iterable[str]) -> Callable[[str], str]:
    """Return a function that breaks up control tokens with a space, so that they tokenise as text."""
    tokens = [token for token in control_tokens if len(token.strip()) > 1]
    starts = "|".join(f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in tokens)
    pattern = re.compile(starts or "(?!)")
    return lambda text: pattern.sub(r"\g<0> ", text)
