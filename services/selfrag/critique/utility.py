"""IsUse from an extractive reader: does it find the same answer in the same passages?

This is what refuses a wrong name from the right passage, and a quote that is on topic but no answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selfrag.core.reflections import Reflection, Source, binary
from selfrag.core.tokens import Group
from selfrag.core.words import stems
from selfrag.runtime.models.encoder import Encoder, softmax
from selfrag.runtime.passages import headed
from selfrag.v1.passage_pb2 import Passage

_LONGEST_SPAN = 60
_SPANS = 40
_QUESTION_CHARACTERS = 400


@dataclass(frozen=True)
class Span:
    text: str
    probability: float


class UtilityCritic:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def judge(self, question: str, answer: str, passages: Sequence[Passage]) -> Reflection:
        # What the question already says answers nothing, so only the other words are compared.
        asked, answered = stems(question), stems(answer)
        # Should the window cut some passages off, let it be those that the answer did not come from.
        ordered = sorted(passages, key=lambda passage: -len((answered - asked) & stems(passage.text)))
        spans = self.read(question, "\n\n".join(map(headed, ordered)))
        agreed = sum(span.probability for span in spans if agrees(stems(span.text), answered, asked))
        return binary(Group.IS_USE, Source.CRITIC, self.encoder.model.identity, agreed)

    def read(self, question: str, text: str) -> list[Span]:
        """Return the likeliest answers. What their probabilities leave of 1 is that of no answer."""
        encoding = self.encoder.encode(question[-_QUESTION_CHARACTERS:].strip(), text)
        # A reader trained on SQuAD 2.0 points at the first token when there is no answer.
        allowed = np.array([sequence == 1 for sequence in encoding.sequence_ids])
        allowed[0] = True
        starts, ends = (softmax(np.where(allowed, logits, -np.inf)) for logits in self.encoder.run(encoding))
        joint = np.triu(np.tril(np.outer(starts, ends), _LONGEST_SPAN))
        no_answer, joint[0] = float(joint[0, 0]), 0
        best = np.argpartition(-joint, min(_SPANS, joint.size - 1), axis=None)[:_SPANS]
        total, offsets = no_answer + float(joint.flat[best].sum()), encoding.offsets
        return [
            Span(text[offsets[start][0] : offsets[end][1]], float(joint[start, end]) / total)
            for start, end in (divmod(int(each), len(joint)) for each in best)
            if joint[start, end]
        ]


def agrees(span: set[str], answer: set[str], asked: set[str]) -> bool:
    """Whether most of the shorter one is in the longer. Half is too little: Ann Lee is not Bo Lee."""
    span, answer = (span - asked, answer - asked) if span - asked else (span, answer)
    return len(span & answer) > min(len(span), len(answer)) / 2
