"""IsSup from an entailment model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tokenizers import Encoding

from selfrag.core import tokens
from selfrag.core.errors import PreconditionError
from selfrag.core.reflections import Reflection, Source, binary
from selfrag.core.tokens import Group
from selfrag.critique.premise import choose_premise
from selfrag.runtime.models.encoder import Encoder, softmax
from selfrag.runtime.passages import Sentence, sentences
from selfrag.v1.passage_pb2 import Citation, Passage

_PREMISE_TOKENS = 200
# An entailment model calls many a fair paraphrase neutral, while even a slight contradiction is telling.
_NEUTRAL_WEIGHT = 0.3
_CONTRADICTION_WEIGHT = 4
# The words that FactCG (Lei et al., 2025) was trained to read after a premise.
_FACTCG_QUESTION = (
    '\n\nChoose your answer: based on the paragraph above can we conclude that "{}"?'
    "\n\nOPTIONS:\n- Yes\n- No\nI think the answer is "
)


@dataclass(frozen=True)
class Support:
    reflections: Sequence[Reflection]
    """IsSup and, from a model that tells contradiction from silence, consistency."""
    cited: Sequence[Sentence]


@dataclass(frozen=True)
class _Entailment:
    entailed: float
    contradicted: float
    cited: Sequence[Sentence]


class SupportCritic:
    def __init__(self, encoder: Encoder, layout: str = "pair") -> None:
        self.encoder = encoder
        self._layout = layout

    def judge(
        self, text: str, claim: str, passages: Sequence[Passage], within: Sequence[Citation] = ()
    ) -> Support:
        """Judge all of a claim. One too long for the model goes in parts, and the weakest part counts."""
        pool = [s for passage in passages for s in sentences(passage) if not within or s.is_within(within)]
        judged = [self._entailment(text, part, pool) for part in self._parts(claim)]
        entailed = min(each.entailed for each in judged)
        cited = {(id(each.passage), each.start): each for part in judged for each in part.cited}
        probabilities = {
            tokens.FULLY_SUPPORTED: entailed,
            tokens.PARTIALLY_SUPPORTED: 0.0,
            tokens.NO_SUPPORT: 1 - entailed,
        }
        model = self.encoder.model.identity
        reflections = [Reflection(Group.IS_SUP, Source.CRITIC, probabilities, model)]
        if self._contradicted_label is not None:
            consistent = 1 - max(each.contradicted for each in judged)
            reflections.append(binary(Group.IS_CONSISTENT, Source.CRITIC, model, consistent))
        return Support(reflections, list(cited.values()))

    def encode(self, premise: str, claim: str) -> Encoding:
        if self._layout == "pair":
            return self.encoder.encode(premise, claim)
        question = _FACTCG_QUESTION.format(claim)
        # The question comes last, so it is the premise that must give way.
        while premise and self.encoder.count_tokens(premise + question) > self.encoder.window - 2:
            premise = premise[: len(premise) * 9 // 10]
        return self.encoder.encode(premise + question)

    def _entailment(self, text: str, claim: str, pool: Sequence[Sentence]) -> _Entailment:
        room = min(_PREMISE_TOKENS, self.encoder.window // 2)
        premise = choose_premise(text, claim, pool, self.encoder.count_tokens, room)
        if not premise.cited:
            return _Entailment(0.0, 0.0, ())
        shares = softmax(self.encoder.run(self.encode(premise.text, claim)))
        entailed = float(shares[self._entailed_label])
        if self._contradicted_label is None:
            return _Entailment(entailed, 0.0, premise.cited)
        contradicted = float(shares[self._contradicted_label])
        return _Entailment(weighed(entailed, contradicted), contradicted, premise.cited)

    def _parts(self, claim: str) -> list[str]:
        if self.encoder.count_tokens(claim) < self.encoder.window // 2 - 4:
            return [claim]
        middle = len(claim) // 2
        # Half a clause is entailed by nothing, so a break between clauses comes before any other.
        breaks = (claim.rfind(mark, middle // 2, middle * 3 // 2) + 1 for mark in (". ", "; ", ", "))
        cut = next(filter(None, breaks), 0) or claim.rfind(" ", middle // 2, middle) + 1 or middle
        return self._parts(claim[:cut]) + self._parts(claim[cut:])

    @cached_property
    def _contradicted_label(self) -> int | None:
        labels = self.encoder.model.manifest["labels"]
        return next(
            (at for at, label in enumerate(labels) if re.match("contradict|refute", label.lower())), None
        )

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


def weighed(entailed: float, contradicted: float) -> float:
    """Entailment's share, once the two ways of failing are weighted."""
    neutral = max(0.0, 1 - entailed - contradicted)
    return entailed / (entailed + _NEUTRAL_WEIGHT * neutral + _CONTRADICTION_WEIGHT * contradicted)
