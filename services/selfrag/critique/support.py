"""Judges IsSup with an entailment model. The aggregator combines its output with the claim's wording."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tokenizers import Encoding

from selfrag.algorithm import tokens
from selfrag.algorithm.reflections import Reflection, Source, binary
from selfrag.algorithm.tokens import Group
from selfrag.critique.aggregator import Aggregator, Signals, log_odds, probability
from selfrag.critique.premise import choose_premise, single_premises
from selfrag.critique.relevance import RelevanceCritic
from selfrag.critique.wording import coverage, has_new_name, has_new_number
from selfrag.errors import PreconditionError
from selfrag.inference.encoder import Encoder, entailment_label, softmax
from selfrag.text.passages import Sentence, sentences, with_heading
from selfrag.text.sentences import is_with_question
from selfrag.text.words import words
from selfrag.v1.passage_pb2 import Citation, Passage

_PREMISE_TOKENS = 200
# A longer claim that fails as a whole is judged a half at a time.
_LONG_WORDS = 20
_LIKELY = 0.5
# If one sentence entails a claim with this probability, the longer premise is not read.
_CERTAIN = 0.95
# An entailment model calls many true paraphrases neutral, but even a slight contradiction is significant.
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
    """IsSup and, if the model has a label for contradiction, consistency."""
    cited: Sequence[Sentence]
    signals: Signals


@dataclass(frozen=True)
class _Judgment:
    supported: float
    contradicted: float
    cited: Sequence[Sentence]
    signals: Signals


class SupportCritic:
    def __init__(
        self, encoder: Encoder, relevance: RelevanceCritic, aggregator: Aggregator, layout: str = "pair"
    ) -> None:
        self.encoder = encoder
        self._relevance = relevance
        self._aggregator = aggregator
        self._layout = layout

    def judge(
        self, text: str, claim: str, passages: Sequence[Passage], within: Sequence[Citation] = ()
    ) -> Support:
        """Judge a claim. One that is too long for the model is split, and its weakest piece counts."""
        text = _plain_fragment(text, claim)
        pool = [s for passage in passages for s in sentences(passage) if not within or s.is_within(within)]
        # A fragment such as "Denver" is in the passage even if it is the wrong answer, so its wording is no
        # signal of support.
        judge = self._judge_fragment if is_with_question(claim, text) or not pool else self._judge_statement
        judged = [judge(text, piece, pool) for piece in self._pieces(claim)]
        weakest = min(judged, key=lambda piece: piece.supported)
        fully, partially = weakest.supported, 0.0
        is_long = judge == self._judge_statement and len(judged) == 1 and len(text.split()) > _LONG_WORDS
        if is_long and 0 < fully < _LIKELY and weakest.contradicted < _LIKELY:
            # Its halves may rest on different sentences, or only one of them may be true.
            judged += [judge(half, half, pool) for half in _halves(claim)]
            weaker, stronger = sorted(half.supported for half in judged[1:])
            fully = max(fully, weaker)
            partially = max(0.0, stronger - fully) * (1 - max(half.contradicted for half in judged))
        probabilities = {
            tokens.FULLY_SUPPORTED: fully,
            tokens.PARTIALLY_SUPPORTED: partially,
            tokens.NO_SUPPORT: max(0.0, 1 - fully - partially),
        }
        model = self.encoder.model.identity
        reflections = [Reflection(Group.IS_SUP, Source.CRITIC, probabilities, model)]
        if self._contradicted_label is not None:
            consistent = 1 - max(piece.contradicted for piece in judged)
            reflections.append(binary(Group.IS_CONSISTENT, Source.CRITIC, model, consistent))
        cited = list(dict.fromkeys(sentence for piece in judged for sentence in piece.cited))
        covered = coverage(text, " ".join(sentence.introduced() for sentence in cited))
        return Support(reflections, cited, weakest.signals | {"cited_coverage": covered})

    def encode(self, premise: str, claim: str) -> Encoding:
        if self._layout == "pair":
            return self.encoder.encode(premise, claim)
        question = _FACTCG_QUESTION.format(claim)
        # The question comes last and would be cut off, so the premise is shortened instead.
        while premise and self.encoder.count_tokens(premise + question) > self.encoder.window - 2:
            premise = premise[: len(premise) * 9 // 10]
        return self.encoder.encode(premise + question)

    def _judge_fragment(self, text: str, claim: str, pool: Sequence[Sentence]) -> _Judgment:
        judged = self._read_together(text, claim, pool)
        return replace(judged, supported=0.0) if has_new_number(text, _evidence(pool)) else judged

    def _read_together(self, text: str, claim: str, pool: Sequence[Sentence]) -> _Judgment:
        room = min(_PREMISE_TOKENS, self.encoder.window // 2)
        premise = choose_premise(text, claim, pool, self.encoder.count_tokens, room)
        entailed, contradicted = self.entailment(premise.text, claim) if premise.cited else (0.0, 0.0)
        return _Judgment(entailed, contradicted, premise.cited, {})

    def _judge_statement(self, text: str, claim: str, pool: Sequence[Sentence]) -> _Judgment:
        """Read the claim against several sentences, and against the closest one alone.

        Given two rows or two lists, the model may join the subject of one to the rule of the other.
        """
        closest = max(single_premises(claim, pool), key=lambda one: self._relevance.log_odds(claim, one.text))
        alone = _Judgment(*self.entailment(closest.text, claim), closest.cited, {})
        together = alone if alone.supported >= _CERTAIN else self._read_together(text, claim, pool)
        evidence = _evidence(pool)
        signals = {
            "entailment": log_odds(together.supported),
            "closest_entailment": log_odds(alone.supported),
            "new_name": float(has_new_name(text, evidence)),
        }
        supported = probability(self._aggregator.log_odds("support", signals))
        # To the model 315 and 322 look alike, so numbers are compared exactly.
        if has_new_number(text, evidence):
            supported = 0.0
        cited = alone.cited if alone.supported > max(together.supported, _LIKELY) else together.cited
        return _Judgment(supported, together.contradicted, cited, signals)

    def entailment(self, premise: str, claim: str) -> tuple[float, float]:
        """The probabilities that the premise entails the claim, and that it contradicts it."""
        shares = softmax(self.encoder.run(self.encode(premise, claim)))
        entailed = float(shares[self._entailed_label])
        if self._contradicted_label is None:
            return entailed, 0.0
        contradicted = float(shares[self._contradicted_label])
        return weighted_entailment(entailed, contradicted), contradicted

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
        if (index := entailment_label(labels)) is not None:
            return index
        raise PreconditionError(
            f"{self.encoder.model.identity} cannot judge support: no label of {labels} means entailment"
        )


def _plain_fragment(text: str, claim: str) -> str:
    """Return "Yes." for the text "**Yes.**" and the claim "Is it free? Yes.", and any other text as it is.

    A draft's text keeps its Markdown, which its claim has lost.
    """
    *question, answer = re.split(r"(?<=[?？]) ", claim)
    written = set(words(text))
    is_added = not set(words(" ".join(question))) <= written
    return answer if is_added and set(words(answer)) <= written and not claim.endswith(text) else text


def _evidence(pool: Sequence[Sentence]) -> str:
    passages = {id(sentence.passage): sentence.passage for sentence in pool}
    return " ".join(map(with_heading, passages.values()))


def _halves(claim: str) -> tuple[str, str]:
    middle = len(claim) // 2
    # Nothing entails half a clause, so a break between clauses is preferred.
    breaks = (claim.rfind(mark, middle // 2, middle * 3 // 2) + 1 for mark in (". ", "; ", ", ", " and "))
    cut = next(filter(None, breaks), 0) or claim.rfind(" ", middle // 2, middle) + 1 or middle
    return claim[:cut], claim[cut:]


def weighted_entailment(entailed: float, contradicted: float) -> float:
    """Return entailment's share of the probability after neutral and contradiction are reweighted."""
    neutral = max(0.0, 1 - entailed - contradicted)
    return entailed / (entailed + _NEUTRAL_WEIGHT * neutral + _CONTRADICTION_WEIGHT * contradicted)
