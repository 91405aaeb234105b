"""Turns recorded passages back into the paragraphs that a model reads."""

from collections.abc import Iterable
from functools import cache

from selfrag.algorithm import tokens
from selfrag.client import Client
from selfrag.finetune.curation.cases import Attempt
from selfrag.finetune.layout import Part
from selfrag.text.passages import with_heading
from selfrag.v1.gateway_pb2 import AnswerResponse
from selfrag.v1.passage_pb2 import Block, Citation, Passage
from selfrag.v1.trace_pb2 import Hit


class Paragraphs:
    """The client has no groups, so reading a restricted document raises NotFoundError."""

    def __init__(self, client: Client) -> None:
        self._document = cache(client.get_document)
        self._citations: dict[str, Citation] = {}

    def add_citations(self, answer: AnswerResponse) -> None:
        """Remember an answer's citations, because they have the headings and lead-ins that a hit lacks."""
        for citation in (citation for segment in answer.segments for citation in segment.citations):
            known = self._citations.setdefault(citation.passage_id, citation)
            if citation.lead_ins and not known.lead_ins:
                self._citations[citation.passage_id] = citation

    def read(self, hits: Iterable[Hit | Passage | Citation]) -> str | None:
        paragraphs: list[str] = []
        for hit in hits:
            document = self._document(hit.document_id, hit.version)
            text = document.text[hit.start : hit.end]
            placed = self._citations.get(hit.passage_id, Citation()) if isinstance(hit, Hit) else hit
            lead_ins = [lead_in if isinstance(lead_in, str) else lead_in.text for lead_in in placed.lead_ins]
            missing = [Block(text=lead_in) for lead_in in lead_ins if lead_in not in text]
            paragraphs.append(
                with_heading(
                    Passage(title=document.title, section=placed.section, text=text, lead_ins=missing)
                )
            )
        return "\n\n".join(paragraphs) or None

    def part(self, attempt: Attempt, support: str | None, *, masked: bool = False) -> Part:
        paragraph = self.read(attempt.step.hits)
        return Part(
            attempt.step.candidate.text, paragraph, support=support if paragraph else None, masked=masked
        )

    def supported(self, attempts: Iterable[Attempt]) -> tuple[Part, ...]:
        return tuple(self.part(attempt, tokens.FULLY_SUPPORTED) for attempt in attempts)
