"""Ranks the sentences of some passages by how likely each is to answer a question, and quotes the best."""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from selfrag.algorithm.tokens import Form
from selfrag.critique.aggregator import Aggregator, Signals, log_odds
from selfrag.critique.cells import asks_for_empty_cell
from selfrag.critique.excerpts import Limits, Outline, Position, compose, position
from selfrag.critique.relevance import RelevanceCritic, readings
from selfrag.critique.sections import lay_out
from selfrag.critique.utility import UtilityCritic
from selfrag.critique.wording import coverage
from selfrag.inference.encoder import Encoder, softmax
from selfrag.text.passages import Sentence, sentences, with_heading
from selfrag.text.words import codes
from selfrag.v1.critique_pb2 import QuoteRequest, QuoteResponse
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question
from selfrag.v1.trace_pb2 import Candidate

# Reading more passages than this found no more answers.
_PASSAGES = 4
# A passage is read, and a sentence quoted, only with this share of the best one's probability.
_LEAST_SHARE = 0.05
# With these leads in log-odds, the best sentence so far is out of reach of a passage that has only the
# search's signals, and of a sentence that has the reader's too. On the fitting examples they lose little.
_PASSAGE_LEAD = 9.0
_SENTENCE_LEAD = 6.0


@dataclass(frozen=True)
class Quoter:
    relevance: RelevanceCritic
    reader: UtilityCritic
    embedder: Encoder
    aggregator: Aggregator
    is_planted: Callable[[Sentence], bool] = lambda _: False

    def quote(self, request: QuoteRequest, form: Form) -> QuoteResponse:
        return self._quote(request, form, set())

    def _quote(self, request: QuoteRequest, form: Form, planted: set[Position]) -> QuoteResponse:
        """Only the sentences that are about to be quoted are checked for planted text, which saves time."""
        # A summary draws on unlikely sentences too.
        every = form is Form.SUMMARY
        signals = self.read(request.question, request.passages, request.relevance, form, planted, every=every)
        if not signals:
            return QuoteResponse()
        shares = self._shares(signals.values())
        ranked = dict(sorted(zip(signals, shares, strict=True), key=lambda pair: -pair[1]))
        best = next(iter(ranked))
        outline = Outline(
            [*(sentence.passage for sentence in signals), *request.passages, *request.surroundings], planted
        )
        excerpt = compose(
            ranked, outline, form, Limits(request.max_words, request.max_list_words, _LEAST_SHARE)
        )
        if suspects := {position(s): s for s in filter(self.is_planted, (best, *excerpt.sentences))}:
            # Their passages are checked whole, or a long attack would take a round for each sentence.
            around = (other for suspect in suspects.values() for other in sentences(suspect.passage))
            return self._quote(
                request, form, {*planted, *suspects, *map(position, filter(self.is_planted, around))}
            )
        sections = lay_out(excerpt.sentences, best_first=form is not Form.SUMMARY)
        whole = Candidate(
            text="\n\n".join(section.text for section in sections),
            final=True,
            cut_short=excerpt.cut_short,
            passage_ids=dict.fromkeys(sentence.passage.id for sentence in (best, *excerpt.sentences)),
        )
        if request.quoted:
            new = [sentence for sentence in excerpt.sentences if not sentence.is_within(request.quoted)]
            needed = {position(part): part for sentence in new for part in (*sentence.lead_ins, sentence)}
            sections = lay_out(list(needed.values()), best_first=True)
        quoted = set(map(position, excerpt.sentences))
        summary = {
            name: max(found.get(name, -math.inf) for found in signals.values()) for name in signals[best]
        }
        summary["overlap"] = coverage(request.question.text, with_heading(best.passage, whole.text))
        summary["quoted_share"] = sum(
            share for sentence, share in ranked.items() if position(sentence) in quoted
        )
        summary["best_share"] = ranked[best]
        summary["length"] = math.log(len(whole.text.split()))
        if planted:
            summary["planted"] = len(planted)
        return QuoteResponse(candidate=whole, sections=sections, signals=summary)

    def read(
        self,
        question: Question,
        passages: Sequence[Passage],
        relevance: Sequence[float],
        form: Form,
        planted: Container[Position] = (),
        *,
        every: bool = False,
    ) -> dict[Sentence, Signals]:
        """Return the critics' signals for the sentences of the likeliest passages.

        Unless `every` one is wanted, the models are spared what is too far behind the best to be quoted.
        """
        priors = [
            _from_search(p) | {"relevance": log_odds(r)} for p, r in zip(passages, relevance, strict=True)
        ]
        shares = self._shares(priors)
        likeliest = sorted(range(len(passages)), key=lambda at: -shares[at])[:_PASSAGES]
        query = sum(weight * self.embed(text) for text, weight in readings(question.text, question.context))
        score = partial(self.aggregator.log_odds, "sentence")
        found: dict[Position, tuple[Sentence, Signals]] = {}
        best = -math.inf
        for passage in (passages[at] for at in likeliest if shares[at] >= _LEAST_SHARE * max(shares)):
            if not every and best - score(_from_search(passage)) > _PASSAGE_LEAD:
                continue
            located = self._candidates(question, passage, form)
            for sentence, signals in sorted(located.items(), key=lambda pair: -score(pair[1])):
                if not every and best - score(signals) > _SENTENCE_LEAD:
                    break
                if position(sentence) not in found and position(sentence) not in planted:
                    text = in_context(sentence)
                    signals["relevance"] = self.relevance.log_odds(question.text, text, question.context)
                    signals["similarity"] = float(np.dot(query, self.embed(text)))
                    found[position(sentence)] = sentence, signals
                    best = max(best, score(signals))
        return dict(found.values())

    def _candidates(self, question: Question, passage: Passage, form: Form) -> dict[Sentence, Signals]:
        """The sentences that may be quoted, with the signals that one reading of their passage gives."""
        own, question_codes = sentences(passage), codes(question.text)
        if asks_for_empty_cell(question.text, own):
            own = [sentence for sentence in own if sentence.block.kind not in ("row", "heading")]
        shared = _from_search(passage) | {"list_wanted": float(form is Form.LIST)}
        return {
            sentence: shared | {"item": float(sentence.block.depth > 0)} | located
            for sentence, located in zip(own, self._locate(question, passage, own), strict=True)
            if not names_another_code(question_codes, in_context(sentence))
        }

    def _locate(self, question: Question, passage: Passage, own: Sequence[Sentence]) -> list[Signals]:
        texts, weights = zip(*readings(question.text, question.context), strict=True)
        located = (self.reader.locate(text, passage, [sentence.text for sentence in own]) for text in texts)
        return [
            {} if None in odds else {"span": float(np.dot(weights, odds))}
            for odds in zip(*located, strict=True)
        ]

    def _shares(self, candidates: Iterable[Signals]) -> list[float]:
        scores = [self.aggregator.log_odds("sentence", signals) for signals in candidates]
        return list(softmax(np.array(scores, np.float32)).tolist())

    def embed(self, text: str) -> np.ndarray:
        vector = self.embedder.embed(text)
        return np.asarray(vector / np.linalg.norm(vector))


def _from_search(passage: Passage) -> Signals:
    """Return the search's signals. A passage that came from memory has none."""
    return (
        {"search_score": passage.score, "search_similarity": passage.similarity} if passage.similarity else {}
    )


def in_context(sentence: Sentence) -> str:
    return with_heading(sentence.passage, sentence.introduced())


def names_another_code(question_codes: set[tuple[str, str]], text: str) -> bool:
    """To a model KX-4171 and KX-4181 look alike, so codes of one series are compared exactly."""
    series = {letters for letters, _ in question_codes}
    named = {code for code in codes(text) if code[0] in series}
    return bool(named) and not named & question_codes
