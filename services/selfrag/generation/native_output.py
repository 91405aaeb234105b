"""Reads one segment and its reflections from a Self-RAG checkpoint's tokens, by id.

A segment is `[IsRel] text [IsSup] [IsUse]`, and any of the three may be missing.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from selfrag.algorithm.reflections import Reflection, Source, reflect
from selfrag.algorithm.scores import sequence_score
from selfrag.algorithm.tokens import NO_RETRIEVAL, RETRIEVAL, TOKENS, Group
from selfrag.generation.engine import Description, Token, logprobs_of, text_of
from selfrag.generation.segments import as_in_source, named_choice, whole_sentences
from selfrag.text.words import words
from selfrag.v1.question_pb2 import Question
from selfrag.v1.trace_pb2 import Candidate

# For each group, the tokens that were reported at the position where it is judged.
Positions = Mapping[Group, Sequence[Token]]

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


def interpret(
    segment: ParsedSegment,
    question: Question,
    passages: Sequence[str],
    markers: Mapping[int, str],
    *,
    ended: bool,
) -> tuple[Candidate | None, Positions]:
    """Return the segment as a candidate, if it is one, and where the groups after its text were judged."""
    text, final = text_of(segment.words).strip(), segment.following is None or bool(question.choices)
    if not (segment.whole or ended or question.choices):
        # The token limit cut it short. Without a whole sentence to go on from, the answer ends.
        whole = text if Group.IS_SUP in segment.judgments else whole_sentences(text)
        text, final = whole or text, not whole
    at = {group: token for group, token in segment.judgments.items() if group is not Group.IS_REL}
    if segment.following and not final:
        at[Group.RETRIEVE] = segment.following
    positions: Positions = {group: (*token.alternatives, token) for group, token in at.items()}

    choice = named_choice(text, question.choices)
    if (question.choices and choice is None) or words(text) in [[], *map(words, question.prefix)]:
        return None, positions
    candidate = Candidate(
        text=as_in_source(text, passages) if choice is None else question.choices[choice],
        sequence=sequence_score(logprobs_of(segment.tokens)),
        final=final,
        choice=choice,
        reflection_tokens=[markers[token.id or -1] for token in segment.judgments.values()],
    )
    return candidate, positions


def judged(positions: Positions, described: Description) -> list[Reflection]:
    found = (distribution(*entry, described.markers, described.model) for entry in positions.items())
    return [reflection for reflection in found if reflection] if described.top_logprobs else []


def distribution(
    group: Group, reported: Sequence[Token], markers: Mapping[int, str], model: str
) -> Reflection | None:
    """A group's probabilities at one position. A token that the server left out counts as 0.

    Where Retrieve is read the checkpoint may prefer prose, so one reported token must not look certain.
    There, a token that was left out gets the highest probability that it could have.
    """
    masses = marker_masses(reported, markers)
    approximate = not set(TOKENS[group]) <= set(masses)
    if group is Group.RETRIEVE and masses.keys() & set(TOKENS[group]):
        shares = {token.id: math.exp(token.logprob) for token in reported if token.logprob is not None}
        most = max(0.0, min(*shares.values(), 1 - sum(shares.values())))
        masses = dict.fromkeys((RETRIEVAL, NO_RETRIEVAL), most) | masses
    return reflect(group, Source.NATIVE, model, masses, approximate=approximate)


def marker_masses(reported: Sequence[Token], markers: Mapping[int, str]) -> dict[str, float]:
    return {
        markers[token.id]: math.exp(token.logprob)
        for token in reported
        if token.id is not None and token.id in markers and token.logprob is not None
    }
