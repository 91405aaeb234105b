"""Turns recorded passages back into the paragraphs that a model reads."""

from collections.abc import Iterable, Sequence
from functools import cache

from selfrag.client import Client
from selfrag.core import tokens
from selfrag.finetune.curation.cases import Attempt
from selfrag.finetune.examples import Part
from selfrag.runtime.passages import headed
from selfrag.v1.passage_pb2 import Citation, Passage
from selfrag.v1.trace_pb2 import Hit


class Paragraphs:
    """The client has no groups, so reading a restricted document raises NotFoundError."""

    def __init__(self, client: Client) -> None:
        self._document = cache(client.get_document)
        self._sections: dict[str, Sequence[str]] = {}

    def learn(self, citations: Iterable[Citation]) -> None:
        """A hit lacks its headings, which a citation of the same passage has."""
        self._sections |= {each.passage_id: each.section for each in citations}

    def read(self, hits: Iterable[Hit | Passage | Citation]) -> str | None:
        passages = []
        for hit in hits:
            document = self._document(hit.document_id, hit.version)
            section = self._sections.get(hit.passage_id) if isinstance(hit, Hit) else hit.section
            passages.append(
                Passage(title=document.title, section=section, text=document.text[hit.start : hit.end])
            )
        return "\n\n".join(map(headed, passages)) or None

    def part(self, attempt: Attempt, support: str | None, *, masked: bool = False) -> Part:
        paragraph = self.read(attempt.step.hits)
        return Part(
            attempt.step.candidate.text, paragraph, support=support if paragraph else None, masked=masked
        )

    def supported(self, attempts: Iterable[Attempt]) -> tuple[Part, ...]:
        return tuple(self.part(each, tokens.FULLY_SUPPORTED) for each in attempts)
