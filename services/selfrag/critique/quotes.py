"""Picks source sentences to quote, one for each segment."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.core.words import stems
from selfrag.critique.relevance import RelevanceCritic
from selfrag.runtime.passages import Sentence, headed, sentences
from selfrag.v1.passage_pb2 import Passage

_MOST_QUOTED = 3
_WORTH_QUOTING = 0.5
_DRAFT_WEIGHT = 2


@dataclass(frozen=True)
class Quote:
    sentence: Sentence
    final: bool


def next_quote(
    question: str, quoted: Sequence[str], draft: str, passage: Passage, relevance: RelevanceCritic
) -> Quote | None:
    """Open with the relevant sentence that the draft came from. Then read on, while it stays relevant."""
    pool = [each for each in sentences(passage) if each.text not in (passage.title, *passage.section)]
    texts, drafted = [each.text for each in pool], stems(draft) - stems(question)

    def merit(at: int) -> float:
        share = len(drafted & stems(texts[at])) / len(drafted) if drafted else 0
        return _DRAFT_WEIGHT * share + relevance.probability(question, texts[at])

    if quoted:
        at = texts.index(quoted[-1]) + 1 if quoted[-1] in texts else len(pool)
    else:
        at = max(range(len(pool)), key=merit, default=0)
    if at >= len(pool):
        return None
    more = at + 1 < len(pool) and len(quoted) + 1 < _MOST_QUOTED and texts[at + 1] not in (*quoted, texts[at])
    if more and not texts[at].endswith(":"):
        more = relevance.probability(question, headed(passage, texts[at + 1])) >= _WORTH_QUOTING
    return Quote(pool[at], final=not more)
