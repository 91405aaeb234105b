"""The small interface behind which every language model runs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from selfrag.algorithm.native_format import Layout

# Stands for a character that the model's vocabulary lacks.
UNKNOWN = "\ufffd"


@dataclass(frozen=True)
class Chat:
    user: str
    """The engine wraps it in the model's chat template."""
    reply: str = ""
    """The start of the model's reply, which it continues."""


# In both kinds the engine keeps control tokens as text, except for a layout's own markers.
Prompt = Chat | Layout


@dataclass(frozen=True)
class Token:
    text: str
    logprob: float | None = None
    id: int | None = None
    alternatives: tuple["Token", ...] = ()
    """The likeliest tokens at this position, before any sampling. Past the first, only for a layout."""


@dataclass(frozen=True)
class Completion:
    tokens: tuple[Token, ...]
    """Without the token that ends a reply."""
    first: tuple[Token, ...]
    """The likeliest first tokens, even if the reply ended at once."""
    ended: bool
    """The model ended its reply, rather than being stopped."""
    input_tokens: int

    @property
    def text(self) -> str:
        return text_of(self.tokens)

    def label_masses(self, labels: Iterable[str]) -> Mapping[str, float]:
        """The probability that the reply opens with each label. A token that fits two labels is ignored."""
        masses = dict.fromkeys(labels, 0.0)
        for token in self.first:
            piece = token.text.strip().casefold()
            begun = [label for label in masses if label.casefold().startswith(piece)]
            if len(begun) == 1 and len(piece) >= min(2, len(begun[0])) and token.logprob is not None:
                masses[begun[0]] += math.exp(token.logprob)
        return masses


@dataclass(frozen=True)
class Score:
    logprob: float
    """The log-probability of the whole reply, including its end token."""
    tokens: int


@dataclass(frozen=True)
class Description:
    model: str
    """As "name@revision"."""
    window: int
    """The most tokens in a prompt and its completion together."""
    parallel: bool
    top_logprobs: int
    """How many alternatives it reports at a position."""
    markers: Mapping[int, str] = field(default_factory=dict)
    """A Self-RAG checkpoint's reflection tokens and paragraph tags, by id. Empty for any other model."""
    max_input: int | None = None
    """A server's own limit on the prompt."""
    encoder_decoder: bool = False
    """Of a model on a server, this is known only if it is a Self-RAG checkpoint."""


Until = Callable[[Sequence[Token]], bool]


class Engine(Protocol):
    async def describe(self) -> Description: ...

    async def count_tokens(self, prompt: Prompt) -> int: ...

    async def complete(self, prompt: Prompt, max_new_tokens: int, until: Until | None = None) -> Completion:
        """Decode greedily, and stop once `until` holds for the tokens so far."""
        ...


@runtime_checkable
class Scorer(Protocol):
    """An engine that can also score replies that it did not write."""

    async def score(self, user: str, replies: Sequence[str]) -> list[Score]: ...


def text_of(tokens: Iterable[Token]) -> str:
    return "".join(token.text for token in tokens)


def logprobs_of(tokens: Iterable[Token]) -> list[float]:
    return [token.logprob for token in tokens if token.logprob is not None]
