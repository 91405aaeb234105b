"""IsUse from an extractive reader: does it find the same answer in the same passages?

This critic rejects a wrong name from the right passage, and a quote that is on topic but does not answer.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from tokenizers import Encoding

from selfrag.algorithm.reflections import Reflection, Source, binary
from selfrag.algorithm.tokens import Group
from selfrag.inference.encoder import Encoder, softmax
from selfrag.text.passages import heading, with_heading
from selfrag.text.sentences import split_sentences
from selfrag.text.words import words
from selfrag.v1.passage_pb2 import Passage

_LONGEST_SPAN = 60
_SPANS = 40
_QUESTION_CHARACTERS = 400
_CACHED_READINGS = 256
# A span completes a fragment when it has this share of the reader's belief in any answer.
_COMPLETION_SHARE = 0.2
_ADDED_WORDS = 6


@dataclass(frozen=True)
class Span:
    text: str
    probability: float


class UtilityCritic:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        # One reading of a passage serves to rank its sentences, and to complete and judge a draft.
        # The cache is large enough for that when the steps of many requests take turns.
        self._run = lru_cache(_CACHED_READINGS)(self._run_reader)

    def judge(self, question: str, answer: str, passages: Sequence[Passage]) -> Reflection:
        # Words of the question cannot be its answer, so only the other words are compared.
        given, answered = set(words(question)), set(words(answer))
        spans = self._spans(question, answer, passages)
        agreed = sum(span.probability for span in spans if agrees(set(words(span.text)), answered, given))
        return binary(Group.IS_USE, Source.CRITIC, self.encoder.model.identity, agreed)

    def complete(self, question: str, fragment: str, passages: Sequence[Passage]) -> str:
        """Extend a fragment that a small generator cut short, such as "1970s" for "early 1970s"."""
        spans = self._spans(question, fragment, passages)
        least = _COMPLETION_SHARE * sum(span.probability for span in spans)
        likely = (span.text.strip() for span in spans if span.probability >= least)
        return max([fragment, *(text for text in likely if completes(text, fragment))], key=len)

    def locate(self, question: str, passage: Passage, sentences: Sequence[str]) -> list[float | None]:
        """The log-odds that the answer lies in each of a passage's sentences, against there being none.

        A sentence beyond the model's window gets None.
        """
        text, end = with_heading(passage), len(heading(passage))
        encoding, (starts, ends) = self._run(question, text)
        read = np.array([sequence == 1 for sequence in encoding.sequence_ids])
        offsets = np.array(encoding.offsets)
        found: list[float | None] = []
        for sentence in sentences:
            start = text.find(sentence, end)
            end = max(end, start + len(sentence))
            inside = read & (offsets[:, 0] >= start) & (offsets[:, 1] <= end)
            odds = np.logaddexp.reduce(starts[inside]) + np.logaddexp.reduce(ends[inside])
            found.append(float(odds - starts[0] - ends[0]) if start >= 0 and inside.any() else None)
        return found

    def _run_reader(self, question: str, text: str) -> tuple[Encoding, np.ndarray]:
        """Return the tokens, and for each the logits that the answer starts and ends there."""
        encoding = self.encoder.encode(question[-_QUESTION_CHARACTERS:].strip(), text)
        return encoding, self.encoder.run(encoding)

    def _spans(self, question: str, answer: str, passages: Sequence[Passage]) -> list[Span]:
        # The passages with most of the answer's words go first, in case the window cuts the rest off.
        novel = set(words(answer)) - set(words(question))
        ordered = sorted(passages, key=lambda passage: -len(novel.intersection(words(passage.text))))
        return self.read(question, "\n\n".join(map(with_heading, ordered)))

    def read(self, question: str, text: str) -> list[Span]:
        """Return the likeliest answers. The remaining probability is that there is no answer."""
        encoding, both = self._run(question, text)
        # A reader trained on SQuAD 2.0 points at the first token when there is no answer.
        allowed = np.array([sequence == 1 for sequence in encoding.sequence_ids])
        allowed[0] = True
        starts, ends = (softmax(np.where(allowed, logits, -np.inf)) for logits in both)
        joint = np.triu(np.tril(np.outer(starts, ends), _LONGEST_SPAN))
        no_answer, joint[0] = float(joint[0, 0]), 0
        best = np.argpartition(-joint, min(_SPANS, joint.size - 1), axis=None)[:_SPANS]
        total, offsets = no_answer + float(joint.flat[best].sum()), encoding.offsets
        return [
            Span(text[offsets[start][0] : offsets[end][1]], float(joint[start, end]) / total)
            for start, end in (divmod(int(index), len(joint)) for index in best)
            if joint[start, end]
        ]


def completes(span: str, fragment: str) -> bool:
    """Whether a span is the fragment with a few more words of the same phrase."""
    whole_words = re.search(rf"(?<!\w){re.escape(fragment)}(?!\w)", span)
    balanced = span.count("(") == span.count(")") and not span.count('"') % 2
    short = len(span.split()) <= len(fragment.split()) + _ADDED_WORDS
    return bool(whole_words) and balanced and short and len(split_sentences(span)) == 1


def agrees(span: set[str], answer: set[str], given: set[str]) -> bool:
    """Whether most of the shorter one is in the longer. Half is too little: Ann Lee is not Bo Lee."""
    span, answer = (span - given, answer - given) if span - given else (span, answer)
    return len(span & answer) > min(len(span), len(answer)) / 2
