"""Ranks the sentences of some passages by how likely each is to answer a question, and quotes the best."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Quoter:
    relevance: RelevanceCritic
    reader: UtilityCritic
    embedder: Encoder
    aggregator: Aggregator
    is_planted: Callable[[Sentence], bool] = lambda _: False

    def quote(self, request: QuoteRequest, form: Form) -> QuoteResponse:
        signals = self.read(request.question, request.passages, request.relevance, form)
        return self._quote(request, form, signals, set())

    def _quote(
        self, request: QuoteRequest, form: Form, signals: dict[Sentence, Signals], planted: set[Position]
    ) -> QuoteResponse:
        """Only the sentences that are about to be quoted are checked for planted text, which saves time."""
        signals = {
            sentence: found for sentence, found in signals.items() if position(sentence) not in planted
        }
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
                request, form, signals, {*planted, *suspects, *map(position, filter(self.is_planted, around))}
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
        self, question: Question, passages: Sequence[Passage], relevance: Sequence[float], form: Form
    ) -> dict[Sentence, Signals]:
        """Return the critics' signals for each sentence of the likeliest passages."""
        priors = [
            _from_search(p) | {"relevance": log_odds(r)} for p, r in zip(passages, relevance, strict=True)
        ]
        shares = self._shares(priors)
        likeliest = sorted(range(len(passages)), key=lambda at: -shares[at])[:_PASSAGES]
        query = sum(weight * self.embed(text) for text, weight in readings(question.text, question.context))
        question_codes = codes(question.text)
        found: dict[tuple[str, int], tuple[Sentence, Signals]] = {}
        for passage in (passages[at] for at in likeliest if shares[at] >= _LEAST_SHARE * max(shares)):
            own = sentences(passage)
            if asks_for_empty_cell(question.text, own):
                own = [sentence for sentence in own if sentence.block.kind not in ("row", "heading")]
            for sentence, located in zip(own, self._locate(question, passage, own), strict=True):
                text = with_heading(passage, sentence.introduced())
                if position(sentence) not in found and not names_another_code(question_codes, text):
                    judged = {
                        "relevance": self.relevance.log_odds(question.text, text, question.context),
                        "similarity": float(np.dot(query, self.embed(text))),
                        "item": float(sentence.block.depth > 0),
                        "list_wanted": float(form is Form.LIST),
                    }
                    found[position(sentence)] = sentence, _from_search(passage) | judged | located
        return dict(found.values())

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


def names_another_code(question_codes: set[tuple[str, str]], text: str) -> bool:
    """To a model KX-4171 and KX-4181 look alike, so codes of one series are compared exactly."""
    series = {letters for letters, _ in question_codes}
    named = {code for code in codes(text) if code[0] in series}
    return bool(named) and not named & question_codes
