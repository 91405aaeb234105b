"""IsSup from an entailment model, whose judgments the aggregator weighs with the claim's wording."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tokenizers import Encoding

from selfrag.core import tokens
from selfrag.core.errors import PreconditionError
from selfrag.core.reflections import Reflection, Source, binary
from selfrag.core.sentences import is_with_question
from selfrag.core.tokens import Group
from selfrag.critique.aggregator import Aggregator, Signals, log_odds, probability
from selfrag.critique.premise import Premise, choose_premise
from selfrag.critique.wording import coverage, wording_signals
from selfrag.runtime.models.encoder import Encoder, softmax
from selfrag.runtime.passages import Sentence, headed, sentences
from selfrag.v1.passage_pb2 import Citation, Passage

_PREMISE_TOKENS = 200
# A longer claim is also judged a half at a time, so that a true half cannot carry a false one.
_LONG_WORDS = 20
_MOST_CONTRADICTED = 0.999
_PARTIAL_WEIGHT = 1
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
    signals: Signals


@dataclass(frozen=True)
class _Entailment:
    entailed: float
    """The model's own probability, once the two ways of failing are weighted."""
    contradicted: float
    premise: Premise


class SupportCritic:
    def __init__(self, encoder: Encoder, aggregator: Aggregator, layout: str = "pair") -> None:
        self.encoder = encoder
        self._aggregator = aggregator
        self._layout = layout

    def judge(
        self, text: str, claim: str, passages: Sequence[Passage], within: Sequence[Citation] = ()
    ) -> Support:
        """Judge all of a claim. One too long for the model goes in pieces, and the weakest counts."""
        pool = [s for passage in passages for s in sentences(passage) if not within or s.is_within(within)]
        judged = [self._entailment(text, piece, pool) for piece in self._pieces(claim)]
        fully, partially, signals = min(piece.entailed for piece in judged), 0.0, {}
        contradicted = max(piece.contradicted for piece in judged)
        # A fragment such as "Denver" is in the passage whether or not it answers, so entailment alone counts.
        if pool and not is_with_question(claim, text):
            is_long = len(judged) == 1 and len(claim.split()) > _LONG_WORDS
            halves = [self._entailment(half, half, pool) for half in _halves(claim)] if is_long else judged
            premise = " ".join(part.premise.text for part in (*judged, *halves))
            signals = wording_signals(text, premise, " ".join(map(headed, passages))) | {
                "entailment": log_odds(fully),
                "weakest_part": log_odds(min(half.entailed for half in halves)),
                "not_contradicted": math.log1p(-min(contradicted, _MOST_CONTRADICTED)),
            }
            fully = probability(self._aggregator.log_odds("support", signals))
            borne_out = max(half.entailed for half in halves) * (1 - max(h.contradicted for h in halves))
            partially = (1 - fully) * borne_out * _PARTIAL_WEIGHT if len(halves) > 1 else 0.0
        probabilities = {
            tokens.FULLY_SUPPORTED: fully,
            tokens.PARTIALLY_SUPPORTED: partially,
            tokens.NO_SUPPORT: max(0.0, 1 - fully - partially),
        }
        model = self.encoder.model.identity
        reflections = [Reflection(Group.IS_SUP, Source.CRITIC, probabilities, model)]
        if self._contradicted_label is not None:
            reflections.append(binary(Group.IS_CONSISTENT, Source.CRITIC, model, 1 - contradicted))
        cited = {(id(one.passage), one.start): one for piece in judged for one in piece.premise.cited}
        signals["cited_coverage"] = coverage(
            text, " ".join(sentence.introduced() for sentence in cited.values())
        )
        return Support(reflections, list(cited.values()), signals)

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
            return _Entailment(0.0, 0.0, premise)
        shares = softmax(self.encoder.run(self.encode(premise.text, claim)))
        entailed = float(shares[self._entailed_label])
        if self._contradicted_label is None:
            return _Entailment(entailed, 0.0, premise)
        contradicted = float(shares[self._contradicted_label])
        return _Entailment(weighed(entailed, contradicted), contradicted, premise)

    def _pieces(self, claim: str) -> list[str]:
        if self.encoder.count_tokens(claim) < self.encoder.window // 2 - 4:
            return [claim]
        return [piece for half in _halves(claim) for piece in self._pieces(half)]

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


def _halves(claim: str) -> tuple[str, str]:
    middle = len(claim) // 2
    # Half a clause is entailed by nothing, so a break between clauses comes before any other.
    breaks = (claim.rfind(mark, middle // 2, middle * 3 // 2) + 1 for mark in (". ", "; ", ", ", " and "))
    cut = next(filter(None, breaks), 0) or claim.rfind(" ", middle // 2, middle) + 1 or middle
    return claim[:cut], claim[cut:]


def weighed(entailed: float, contradicted: float) -> float:
    """Entailment's share, once the two ways of failing are weighted."""
    neutral = max(0.0, 1 - entailed - contradicted)
    return entailed / (entailed + _NEUTRAL_WEIGHT * neutral + _CONTRADICTION_WEIGHT * contradicted)
