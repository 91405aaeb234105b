"""Finds a sentence of another document that answers a question differently from an answer's source."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.algorithm.codec import encode
from selfrag.algorithm.reflections import Source, binary
from selfrag.algorithm.tokens import Group
from selfrag.critique.quotes import Quoter, in_context, names_another_code
from selfrag.critique.sections import lay_out
from selfrag.critique.support import SupportCritic
from selfrag.critique.wording import has_new_name
from selfrag.text.passages import Sentence, heading, sentences, with_heading
from selfrag.text.words import codes, is_content_word, stems
from selfrag.v1.critique_pb2 import FindConflictRequest, FindConflictResponse
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question
from selfrag.v1.reflection_pb2 import Reflection

# The entailment model is slow, so it reads only the sentences of other documents that are most like the
# source, by the cosine of their embeddings, and not far less relevant, in the reranker's log-odds.
_OTHER_PASSAGES = 3
_RIVALS = 2
_MIN_SIMILARITY = 0.55
_RELEVANCE_MARGIN = 6.0
_DATE_QUESTION = "On what date does this take effect?"
_MIN_DATE_PROBABILITY = 0.5


@dataclass(frozen=True)
class ConflictFinder:
    quoter: Quoter
    support: SupportCritic

    def find(self, request: FindConflictRequest) -> FindConflictResponse:
        question = request.question
        cited = [
            s for passage in request.passages for s in _statements(passage) if s.is_within(request.cited)
        ]
        if not cited or len({passage.document_id for passage in request.passages}) < 2:
            return FindConflictResponse()
        source = max(cited, key=lambda sentence: self._relevance(question, sentence))
        judged = {
            rival: self._contradiction(question.text, source, rival)
            for rival in self._rivals(question, source, request.passages)
            if not self.quoter.is_planted(rival)
        }
        if not judged:
            return FindConflictResponse()
        rival = max(judged, key=judged.__getitem__)
        model = self.support.encoder.model.identity
        reflection = binary(Group.IS_CONSISTENT, Source.CRITIC, model, 1 - judged[rival])
        response = FindConflictResponse(reflection=encode(Reflection, reflection))
        if judged[rival] >= request.threshold:
            for sentence in (source, rival):
                response.sides.add(citation=sentence.cite(), date=self._date(sentence.passage))
            if not rival.is_within(request.cited):
                response.quote.CopyFrom(lay_out([*rival.lead_ins, rival], best_first=True)[0])
        return response

    def _rivals(self, question: Question, source: Sentence, passages: Sequence[Passage]) -> list[Sentence]:
        others = [passage for passage in passages if passage.document_id != source.passage.document_id]
        vector = self.quoter.embed(source.text)
        similarity = {
            sentence: float(vector @ self.quoter.embed(sentence.text))
            for passage in others[:_OTHER_PASSAGES]
            for sentence in _statements(passage)
            if sentence.text != source.text and not _has_another_subject(question.text, source, sentence)
        }
        floor = self._relevance(question, source) - _RELEVANCE_MARGIN
        return [
            sentence
            for sentence in sorted(similarity, key=similarity.__getitem__, reverse=True)[:_RIVALS]
            if similarity[sentence] >= _MIN_SIMILARITY and self._relevance(question, sentence) >= floor
        ]

    def _contradiction(self, question: str, source: Sentence, rival: Sentence) -> float:
        """One sentence must contradict the other, and one must also contradict the other's answer.

        Sentences that differ only in what the question does not ask about fail the second test.
        """
        orders = [(source.introduced(), rival.introduced()), (rival.introduced(), source.introduced())]
        as_statements = max(self.support.entailment(premise, other)[1] for premise, other in orders)
        if as_statements < 0.5:
            return as_statements
        answers = ((premise, f"{question} {self._read(question, other)[0]}") for premise, other in orders)
        return min(as_statements, max(self.support.entailment(*pair)[1] for pair in answers))

    def _date(self, passage: Passage) -> str:
        """The document's effective date, or else the one that the reader model finds in the passage."""
        if passage.effective_from:
            return passage.effective_from
        date, probability = self._read(_DATE_QUESTION, with_heading(passage))
        return date if probability >= _MIN_DATE_PROBABILITY else ""

    def _read(self, question: str, text: str) -> tuple[str, float]:
        spans = ((span.text, span.probability) for span in self.quoter.reader.read(question, text))
        return max(spans, key=lambda span: span[1], default=("", 0.0))

    def _relevance(self, question: Question, sentence: Sentence) -> float:
        return self.quoter.relevance.log_odds(question.text, in_context(sentence), question.context)


def _has_another_subject(question: str, source: Sentence, other: Sentence) -> bool:
    """Whether the question picks the source out by a heading, a name or a code that the other one lacks.

    Japan's leave does not contradict Germany's, although an entailment model says that it does.
    """
    ours, theirs = in_context(source), in_context(other)
    only_ours = stems(question) & stems(heading(source.passage)) - stems(theirs)
    by_name = has_new_name(question, theirs) and not has_new_name(question, ours)
    return any(map(is_content_word, only_ours)) or by_name or names_another_code(codes(question), theirs)


def _statements(passage: Passage) -> list[Sentence]:
    return [sentence for sentence in sentences(passage) if sentence.block.kind != "heading"]
