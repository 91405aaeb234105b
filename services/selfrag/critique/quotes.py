"""Picks source sentences to quote, one for each segment."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.critique.relevance import RelevanceCritic
from selfrag.critique.utility import UtilityCritic
from selfrag.runtime.passages import Sentence, headed, sentences
from selfrag.v1.passage_pb2 import Passage

_MOST_QUOTED = 3
_WORTH_QUOTING = 0.5


@dataclass(frozen=True)
class Quote:
    sentence: Sentence
    final: bool


def next_quote(
    question: str, quoted: Sequence[str], passage: Passage, relevance: RelevanceCritic, utility: UtilityCritic
) -> Quote | None:
    """Open with the sentence that best answers. Then read on, while the sentences stay relevant."""
    pool = [each for each in sentences(passage) if each.text not in (passage.title, *passage.section)]
    texts = [each.text for each in pool]
    if not quoted:
        spans = utility.read(question, headed(passage))

        def merit(sentence: Sentence) -> float:
            holds = sum(span.probability for span in spans if span.text.strip() in sentence.text)
            return holds + relevance.probability(question, sentence.text)

        at = max(range(len(pool)), key=lambda each: merit(pool[each]), default=0)
    else:
        at = texts.index(quoted[-1]) + 1 if quoted[-1] in texts else len(pool)
    if at >= len(pool):
        return None
    more = at + 1 < len(pool) and len(quoted) + 1 < _MOST_QUOTED and texts[at + 1] not in (*quoted, texts[at])
    if more and not texts[at].endswith(":"):
        more = relevance.probability(question, headed(passage, texts[at + 1])) >= _WORTH_QUOTING
    return Quote(pool[at], final=not more)
