"""One recorded request, arranged for a page."""

from functools import cached_property
from typing import Any

from google.protobuf.json_format import MessageToDict

from selfrag.client import Client
from selfrag.errors import NotFoundError, SelfRagError
from selfrag.frontends.console.explanation import explain
from selfrag.frontends.console.ordered_trace import Line, claim_lines, trace_lines
from selfrag.frontends.console.page_request import PageRequest
from selfrag.frontends.console.passages import FoundPassage, found_passages
from selfrag.frontends.console.terms import GLOSSARY
from selfrag.frontends.sources import as_citation
from selfrag.record.events import trace_of
from selfrag.v1.audit_pb2 import GetRequestResponse, LoggedEvent
from selfrag.v1.events_pb2 import Event
from selfrag.v1.gateway_pb2 import Segment
from selfrag.v1.passage_pb2 import Citation
from selfrag.v1.trace_pb2 import Hit, TraceEntry


class RecordedRequest:
    glossary = GLOSSARY

    def __init__(self, found: GetRequestResponse, reader: Client | None = None) -> None:
        """`reader` opens the passages' documents. Its groups decide, and never those of whoever asked."""
        self._reader = reader
        self._documents: dict[tuple[str, int], str | SelfRagError] = {}
        self.summary = found.summary
        self.events = found.events
        self.request = self._first("request").request
        self.failure = self._first("failure").failure
        self.result = self._first("result").result
        self.answer = self.result.answer
        self.segments = [*self.answer.segments, *self.result.verification.segments]
        cited = [
            citation for segment in (*self.segments, *self.answer.rationale) for citation in segment.citations
        ]
        cited += map(as_citation, self.answer.abstention.nearest)
        self._cited = {_key(citation): citation for citation in cited}

    @property
    def sources(self) -> list[Citation]:
        """The cited passages or, for an abstention, the nearest ones. Pages number them from 1."""
        return [] if self.summary.erased else list(self._cited.values())

    @property
    def reviewable(self) -> bool:
        return self.result.HasField("answer") and not self.summary.erased

    @property
    def explanation(self) -> list[str]:
        return explain(self._trace, self.answer)

    @cached_property
    def passages(self) -> list[FoundPassage]:
        return found_passages(
            [entry.step for entry in self._trace], [entry.decision for entry in self._trace]
        )

    @property
    def lines(self) -> list[Line]:
        labels = {passage.hit.passage_id: passage.label for passage in self.passages}
        return [*trace_lines(self._trace, labels), *claim_lines(self.result.verification.segments)]

    @property
    def reads(self) -> list[LoggedEvent]:
        """Each time that someone read this request, newest first. Its own read of a document is not one."""
        return [logged for logged in self.of_kind("read")[::-1] if logged.event.read.method != "GetDocument"]

    @property
    def policy(self) -> dict[str, Any]:
        return MessageToDict(self.request.policy, preserving_proto_field_name=True)

    def numbers(self, segment: Segment) -> list[int]:
        """The numbers of the sources that a sentence cites."""
        keys = {_key(citation) for citation in segment.citations}
        return [number for number, source in enumerate(self.sources, 1) if _key(source) in keys]

    def is_in_answer(self, number: int) -> bool:
        """Whether every segment that cites this source is a quote, so that its text is already shown."""
        citing = [
            segment for segment in (*self.segments, *self.answer.rationale) if number in self.numbers(segment)
        ]
        return bool(citing) and all(segment.quoted for segment in citing)

    def of_kind(self, *kinds: str) -> list[LoggedEvent]:
        return [logged for logged in self.events if logged.event.WhichOneof("payload") in kinds]

    def passage_text(self, hit: Hit) -> tuple[str, str]:
        """Return a passage's text, or else why it cannot be shown."""
        # An erased event has random ids in place of its documents' names.
        named = (logged.event.step.hits for logged in self.of_kind("step") if not logged.erased)
        if self._reader is None or not any(hit in hits for hits in named):
            return "", "Its document's name was erased from this request."
        key = hit.document_id, hit.version
        if key not in self._documents:
            reader = self._reader.scoped(collection=self.summary.scope.collection)
            try:
                self._documents[key] = reader.get_document(*key).text
            except SelfRagError as error:
                self._documents[key] = error
        match self._documents[key]:
            case str(text):
                return text[hit.start : hit.end], ""
            case NotFoundError():
                return "", "Your groups may not read this document, or it is no longer stored."
            case failure:
                return "", f"Its text could not be read: {failure}"

    @cached_property
    def _trace(self) -> list[TraceEntry]:
        return trace_of(logged.event for logged in self.events)

    def _first(self, kind: str) -> Event:
        return next((logged.event for logged in self.of_kind(kind)), Event())


def load_request(request: PageRequest) -> RecordedRequest:
    return RecordedRequest(request.client.audit.get_request(request.path["request_id"]), request.client)


def _key(citation: Citation) -> tuple[str, int, int, int]:
    return citation.document_id, citation.version, citation.start, citation.end
