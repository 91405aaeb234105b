"""IsSup from an entailment model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from selfrag.core import tokens
from selfrag.core.errors import PreconditionError
from selfrag.core.reflections import Reflection, Source
from selfrag.core.tokens import Group
from selfrag.critique.premise import choose_premise
from selfrag.runtime.models.encoder import Encoder, softmax
from selfrag.runtime.passages import Sentence
from selfrag.v1.passage_pb2 import Passage

_PREMISE_TOKENS = 200


@dataclass(frozen=True)
class Support:
    reflection: Reflection
    cited: Sequence[Sentence]


class SupportCritic:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def judge(self, text: str, claim: str, passages: Sequence[Passage]) -> Support:
        """Judge all of a claim. One too long for the model goes in parts, and the weakest part counts."""
        judged = [self._entailment(text, part, passages) for part in self._parts(claim)]
        entailed = min(probability for probability, _ in judged)
        cited = {(id(each.passage), each.start): each for _, found in judged for each in found}
        probabilities = {
            tokens.FULLY_SUPPORTED: entailed,
            tokens.PARTIALLY_SUPPORTED: 0.0,
            tokens.NO_SUPPORT: 1 - entailed,
        }
        reflection = Reflection(Group.IS_SUP, Source.CRITIC, probabilities, self.encoder.model.identity)
        return Support(reflection, list(cited.values()))

    def _entailment(
        self, text: str, claim: str, passages: Sequence[Passage]
    ) -> tuple[float, Sequence[Sentence]]:
        room = min(_PREMISE_TOKENS, self.encoder.window // 2)
        premise = choose_premise(text, claim, passages, self.encoder.count_tokens, room)
        if not premise.cited:
            return 0.0, ()
        logits = self.encoder.run(self.encoder.encode(premise.text, claim))
        return float(softmax(logits)[self._entailed_label]), premise.cited

    def _parts(self, claim: str) -> list[str]:
        if self.encoder.count_tokens(claim) < self.encoder.window // 2 - 4:
            return [claim]
        middle = len(claim) // 2
        # Half a clause is entailed by nothing, so a break between clauses comes before any other.
        breaks = (claim.rfind(mark, middle // 2, middle * 3 // 2) + 1 for mark in (". ", "; ", ", "))
        cut = next(filter(None, breaks), 0) or claim.rfind(" ", middle // 2, middle) + 1 or middle
        return self._parts(claim[:cut]) + self._parts(claim[cut:])

    @cached_property
    def _entailed_label(self) -> int:
        labels = self.encoder.model.manifest["labels"]
        named = [
            at for at, label in enumerate(labels) if re.match("entail|support|consistent", label.lower())
        ]
        # Fact checkers have two unnamed labels, of which the second means supported.
        if named or len(labels) == 2:
            return named[0] if named else 1
        raise PreconditionError(
            f"{self.encoder.model.identity} cannot judge support: no label of {labels} means entailment"
        )
