"""Chooses the sentences that the support critic reads, and those that a citation quotes.

A small entailment model does better, and runs faster, on a few sentences than on whole passages.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from selfrag.text.passages import Sentence, join_punctuated, punctuated, with_heading
from selfrag.text.words import is_content_word, stems

_MOST_CITED = 4
_SINGLE_PREMISES = 6
# A further sentence is cited only for this share of the claim's weight that the others lack.
_LEAST_GAIN = 0.15
# The answer's own words matter more than those that the claim took from the question.
_OWN_WORD_WEIGHT = 3


@dataclass(frozen=True)
class Premise:
    text: str
    cited: Sequence[Sentence]


def choose_premise(
    text: str, claim: str, pool: Sequence[Sentence], count_tokens: Callable[[str], int], room: int
) -> Premise:
    own = [stems(sentence.text) for sentence in pool]
    weights = _weights(text, claim, own)

    def weight(found: set[str]) -> float:
        return sum(weights[word] for word in sorted(found & weights.keys()))

    def is_linked(at: int) -> bool:
        """Whether a name beyond the claim ties this sentence to one that is cited from another passage."""
        others = (own[other] for other in cited if pool[other].passage is not pool[at].passage)
        return any(is_content_word(word) for found in others for word in (found & own[at]) - weights.keys())

    def merit(at: int) -> tuple[bool, float]:
        """A sentence that holds the whole answer leads, however much of the question another repeats."""
        return not cited and written <= own[at], weight(own[at] & missing) * (1 + is_linked(at))

    written = stems(text)
    cited: list[int] = []
    missing = set(weights)
    while len(cited) < min(_MOST_CITED, len(pool)):
        best = max(range(len(pool)), key=merit)
        if cited and weight(own[best] & missing) <= _LEAST_GAIN * sum(weights.values()):
            break
        cited.append(best)
        missing -= own[best] | stems(with_heading(pool[best].passage, ""))

    # The sentence before a cited one usually names its subject.
    context = [at - 1 for at in cited if at and pool[at - 1].passage is pool[at].passage]
    leading = {id(pool[at].passage): at for at in reversed(cited)}
    near = (
        at for at in range(len(pool)) if weight(own[at]) and not _is_aside(pool[at], [pool[c] for c in cited])
    )
    others = sorted(near, key=lambda at: -weight(own[at]))
    read = cited[:1]
    for at in dict.fromkeys([*cited[1:], *context, *others[:_MOST_CITED]]):
        if at not in read and count_tokens(_render(pool, [*read, at])) <= room:
            read.append(at)
    # A further sentence of one passage that only echoes the question is worth reading, but supports nothing.
    said = {word for word in written - own[cited[0]] if is_content_word(word)} if cited else set()
    quoted = [at for at in cited if at in read and (at in leading.values() or own[at] & said)]
    return Premise(_render(pool, read), [pool[at] for at in quoted])


def single_premises(claim: str, pool: Sequence[Sentence]) -> list[Premise]:
    """The sentences that share most words with the claim, each alone under its headings and lead-ins."""
    own = [stems(with_heading(sentence.passage, sentence.introduced())) for sentence in pool]
    weights = _weights(claim, claim, own)
    order = sorted(
        range(len(pool)), key=lambda at: -sum(weights[word] for word in sorted(own[at] & weights.keys()))
    )
    return [Premise(_render(pool, [at]), [pool[at]]) for at in order[:_SINGLE_PREMISES]]


def _is_aside(sentence: Sentence, cited: Sequence[Sentence]) -> bool:
    """Whether it is from another section of a cited document, where a like table would seem to contradict."""
    passage = sentence.passage
    sections = [other.passage.section for other in cited if other.passage.document_id == passage.document_id]
    return bool(sections) and passage.section not in sections


def _weights(text: str, claim: str, own: Sequence[set[str]]) -> dict[str, float]:
    """Weigh the claim's words by how few sentences hold them."""
    holders, written = Counter(word for found in own for word in found), stems(text)
    return {
        word: math.log(1 + len(own) / (holders[word] or 1)) * (_OWN_WORD_WEIGHT if word in written else 1)
        for word in sorted(stems(claim))
    }


def _render(pool: Sequence[Sentence], chosen: Sequence[int]) -> str:
    runs = (
        list(run)
        for _, run in groupby((pool[at] for at in sorted(chosen)), lambda sentence: id(sentence.passage))
    )
    return "\n".join(with_heading(run[0].passage, join_punctuated(_with_lead_ins(run), " ")) for run in runs)


def _with_lead_ins(run: Sequence[Sentence]) -> list[str]:
    """Each item follows its own lead-in, so that it cannot pass for an item of the list before."""
    parts = {part.start: part for sentence in run for part in (*sentence.lead_ins, sentence)}
    introducing = {lead_in.start for sentence in run for lead_in in sentence.lead_ins}
    return [
        punctuated(part.text, ":") if start in introducing else part.text for start, part in parts.items()
    ]
