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
# Another sentence is cited only if it covers this share of the claim's weight that is not yet covered.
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
    stemmed = [stems(sentence.text) for sentence in pool]
    weights = _weights(text, claim, stemmed)

    def weight(found: set[str]) -> float:
        return sum(weights[word] for word in sorted(found & weights.keys()))

    def is_linked(at: int) -> bool:
        """Whether it shares a content word, not in the claim, with a cited sentence of another passage."""
        others = (stemmed[other] for other in cited if pool[other].passage is not pool[at].passage)
        return any(
            is_content_word(word) for found in others for word in (found & stemmed[at]) - weights.keys()
        )

    def priority(at: int) -> tuple[bool, float]:
        """A sentence with the whole answer is cited first, even if another has more of the question."""
        return not cited and written <= stemmed[at], weight(stemmed[at] & missing) * (1 + is_linked(at))

    written = stems(text)
    cited: list[int] = []
    missing = set(weights)
    while len(cited) < min(_MOST_CITED, len(pool)):
        best = max(range(len(pool)), key=priority)
        if cited and weight(stemmed[best] & missing) <= _LEAST_GAIN * sum(weights.values()):
            break
        cited.append(best)
        missing -= stemmed[best] | stems(with_heading(pool[best].passage, ""))

    # The sentence before a cited one usually names its subject.
    context = [at - 1 for at in cited if at and pool[at - 1].passage is pool[at].passage]
    leading = {id(pool[at].passage): at for at in reversed(cited)}
    near = (
        at
        for at in range(len(pool))
        if weight(stemmed[at]) and not _is_other_section(pool[at], [pool[c] for c in cited])
    )
    others = sorted(near, key=lambda at: -weight(stemmed[at]))
    read = cited[:1]
    for at in dict.fromkeys([*cited[1:], *context, *others[:_MOST_CITED]]):
        if at not in read and count_tokens(_render(pool, [*read, at])) <= room:
            read.append(at)
    # A passage's second sentence that only repeats the question helps the model, but is not cited.
    unmatched = {word for word in written - stemmed[cited[0]] if is_content_word(word)} if cited else set()
    quoted = [at for at in cited if at in read and (at in leading.values() or stemmed[at] & unmatched)]
    return Premise(_render(pool, read), [pool[at] for at in quoted])


def single_premises(claim: str, pool: Sequence[Sentence]) -> list[Premise]:
    """The sentences that share most words with the claim, each alone under its headings and lead-ins."""
    stemmed = [stems(with_heading(sentence.passage, sentence.introduced())) for sentence in pool]
    weights = _weights(claim, claim, stemmed)
    order = sorted(
        range(len(pool)),
        key=lambda at: -sum(weights[word] for word in sorted(stemmed[at] & weights.keys())),
    )
    return [Premise(_render(pool, [at]), [pool[at]]) for at in order[:_SINGLE_PREMISES]]


def _is_other_section(sentence: Sentence, cited: Sequence[Sentence]) -> bool:
    """Whether it is in another section of a cited document. A similar table there looks contradictory."""
    passage = sentence.passage
    sections = [other.passage.section for other in cited if other.passage.document_id == passage.document_id]
    return bool(sections) and passage.section not in sections


def _weights(text: str, claim: str, stemmed: Sequence[set[str]]) -> dict[str, float]:
    """Weigh the claim's words by how few sentences hold them."""
    counts, written = Counter(word for found in stemmed for word in found), stems(text)
    return {
        word: math.log(1 + len(stemmed) / (counts[word] or 1)) * (_OWN_WORD_WEIGHT if word in written else 1)
        for word in sorted(stems(claim))
    }


def _render(pool: Sequence[Sentence], chosen: Sequence[int]) -> str:
    runs = (
        list(run)
        for _, run in groupby((pool[at] for at in sorted(chosen)), lambda sentence: id(sentence.passage))
    )
    return "\n".join(with_heading(run[0].passage, join_punctuated(_with_lead_ins(run), " ")) for run in runs)


def _with_lead_ins(run: Sequence[Sentence]) -> list[str]:
    """Put each item after its own lead-in, so that it is not read as part of the previous list."""
    parts = {part.start: part for sentence in run for part in (*sentence.lead_ins, sentence)}
    introducing = {lead_in.start for sentence in run for lead_in in sentence.lead_ins}
    return [
        punctuated(part.text, ":") if start in introducing else part.text for start, part in parts.items()
    ]
