"""Reads one segment and its reflections from a Self-RAG checkpoint's tokens, by id.

A segment is `[IsRel] text [IsSup] [IsUse]`, and any of the three may be missing.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from selfrag.algorithm.reflections import Reflection, Source, reflect
from selfrag.algorithm.tokens import NO_RETRIEVAL, RETRIEVAL, TOKENS, Group
from selfrag.generation.engine import Token

_GROUPS = {token: group for group, tokens in TOKENS.items() for token in tokens}


@dataclass
class ParsedSegment:
    tokens: list[Token] = field(default_factory=list)
    """All of the segment's tokens."""
    words: list[Token] = field(default_factory=list)
    """The tokens of its text, without the reflection tokens."""
    judgments: dict[Group, Token] = field(default_factory=dict)
    """The first token of each group."""
    following: Token | None = None
    """The token that opens the next segment."""

    @property
    def whole(self) -> bool:
        return self.following is not None or Group.IS_USE in self.judgments


def read(tokens: Sequence[Token], markers: Mapping[int, str]) -> ParsedSegment:
    segment = ParsedSegment()
    for token in tokens:
        marker = markers.get(token.id or -1)
        group = _GROUPS.get(marker or "")
        if marker is None:
            belongs = Group.IS_SUP not in segment.judgments or not token.text.strip()
        elif group is Group.IS_REL:
            belongs = not any(word.text.strip() for word in segment.words)
        else:
            # A Retrieve token opens the next segment, and a paragraph here would be the model's invention.
            belongs = group in (Group.IS_SUP, Group.IS_USE)
        if not belongs:
            segment.following = token
            break
        segment.tokens.append(token)
        if group:
            segment.judgments.setdefault(group, token)
        else:
            segment.words.append(token)
        if segment.whole:
            break
    return segment


def distribution(
    group: Group, reported: Sequence[Token], markers: Mapping[int, str], model: str
) -> Reflection | None:
    """A group's probabilities at one position. A token that the server left out counts as 0.

    Where Retrieve is read the checkpoint may prefer prose, so one reported token must not look certain.
    There, a token that was left out gets the highest probability that it could have.
    """
    masses = {
        markers[token.id]: math.exp(token.logprob)
        for token in reported
        if token.id is not None and token.id in markers and token.logprob is not None
    }
    approximate = not set(TOKENS[group]) <= set(masses)
    if group is Group.RETRIEVE and masses.keys() & set(TOKENS[group]):
        shares = {token.id: math.exp(token.logprob) for token in reported if token.logprob is not None}
        most = max(0.0, min(*shares.values(), 1 - sum(shares.values())))
        masses = dict.fromkeys((RETRIEVAL, NO_RETRIEVAL), most) | masses
    return reflect(group, Source.NATIVE, model, masses, approximate=approximate)
