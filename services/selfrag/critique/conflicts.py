"""Finds a sentence of another document that answers a question differently from an answer's source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from selfrag.algorithm.codec import encode
from selfrag.algorithm.reflections import Source, binary
from selfrag.algorithm.tokens import Group
from selfrag.critique.relevance import RelevanceCritic
from selfrag.critique.sections import lay_out
from selfrag.critique.support import SupportCritic
from selfrag.critique.utility import UtilityCritic
from selfrag.critique.wording import coverage
from selfrag.text.passages import Sentence, sentences, with_heading
from selfrag.v1.critique_pb2 import FindConflictRequest, FindConflictResponse
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.reflection_pb2 import Reflection

# The models read only the few pairs of sentences that share the most words.
_MIN_OVERLAP = 0.5
_PAIRS = 4
# Both sentences must answer the question nearly as well as the best cited one, in the reranker's log-odds.
# Japan's leave does not contradict Germany's when the question is about Germany.
_RELEVANCE_MARGIN = 2.0
_DATE_QUESTION = "On what date does this take effect?"
_MIN_DATE_PROBABILITY = 0.5


@dataclass(frozen=True)
class ConflictFinder:
    relevance: RelevanceCritic
    support: SupportCritic
    reader: UtilityCritic

    def find(self, request: FindConflictRequest) -> FindConflictResponse:
        found = [sentence for passage in request.passages for sentence in sentences(passage)]
        cited = [sentence for sentence in found if sentence.is_within(request.cited)]
        judged = [
            (self._contradiction(ours, theirs), ours, theirs)
            for ours, theirs in self._relevant_pairs(request, cited, _similar_pairs(cited, found))
        ]
        if not judged:
            return FindConflictResponse()
        contradiction, ours, theirs = max(judged, key=lambda pair: pair[0])
        model = self.support.encoder.model.identity
        reflection = binary(Group.IS_CONSISTENT, Source.CRITIC, model, 1 - contradiction)
        response = FindConflictResponse(reflection=encode(Reflection, reflection))
        if contradiction >= request.threshold:
            for sentence in (ours, theirs):
                response.sides.add(citation=sentence.cite(), date=self._date(sentence.passage))
            if theirs not in cited:
                response.quote.CopyFrom(lay_out([*theirs.lead_ins, theirs], best_first=True)[0])
        return response

    def _relevant_pairs(
        self, request: FindConflictRequest, cited: Sequence[Sentence], pairs: list[tuple[Sentence, Sentence]]
    ) -> Iterator[tuple[Sentence, Sentence]]:
        if not pairs:
            return
        question = request.question
        read = {*cited, *(sentence for pair in pairs for sentence in pair)}
        odds = {
            one: self.relevance.log_odds(question.text, _in_context(one), question.context) for one in read
        }
        floor = max(odds[sentence] for sentence in cited) - _RELEVANCE_MARGIN
        yield from (pair for pair in pairs if min(odds[pair[0]], odds[pair[1]]) >= floor)

    def _contradiction(self, one: Sentence, other: Sentence) -> float:
        """Each must contradict the other. In one direction alone, the model often means only "unrelated"."""
        first, second = one.introduced(), other.introduced()
        return min(self.support.entailment(first, second)[1], self.support.entailment(second, first)[1])

    def _date(self, passage: Passage) -> str:
        """The document's effective date, or else the one that the reader model finds in the passage."""
        if passage.effective_from:
            return passage.effective_from
        best = max(
            self.reader.read(_DATE_QUESTION, with_heading(passage)), key=lambda s: s.probability, default=None
        )
        return best.text if best and best.probability >= _MIN_DATE_PROBABILITY else ""


def _similar_pairs(cited: Sequence[Sentence], found: Sequence[Sentence]) -> list[tuple[Sentence, Sentence]]:
    overlaps = {
        (ours, theirs): max(coverage(ours.text, theirs.text), coverage(theirs.text, ours.text))
        for ours in cited
        for theirs in found
        if ours.passage.document_id != theirs.passage.document_id
        and ours.introduced() != theirs.introduced()
        and "heading" not in (ours.block.kind, theirs.block.kind)
    }
    best_first = sorted(overlaps, key=overlaps.__getitem__, reverse=True)
    return [pair for pair in best_first[:_PAIRS] if overlaps[pair] >= _MIN_OVERLAP]


def _in_context(sentence: Sentence) -> str:
    return with_heading(sentence.passage, sentence.introduced())
