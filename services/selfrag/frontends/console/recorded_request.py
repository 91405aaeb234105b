"""One recorded request, arranged for a page."""

from typing import Any

from google.protobuf.json_format import MessageToDict

from selfrag.frontends.console.page_request import PageRequest
from selfrag.frontends.sources import as_citation
from selfrag.frontends.trace_tree import Node, explain
from selfrag.record.events import trace_of
from selfrag.v1.audit_pb2 import GetRequestResponse, LoggedEvent
from selfrag.v1.events_pb2 import Event
from selfrag.v1.gateway_pb2 import Segment
from selfrag.v1.passage_pb2 import Citation
from selfrag.v1.trace_pb2 import Step, TraceEntry


class RecordedRequest:
    def __init__(self, found: GetRequestResponse) -> None:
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
    def tree(self) -> list[Node]:
        nodes = explain(trace_of(logged.event for logged in self.events))
        # Verify records its judgments with its sentences, and not as steps.
        for number, segment in enumerate(self.result.verification.segments, 1):
            judgments = explain([TraceEntry(step=Step(reflections=segment.reflections))])
            nodes.append(Node(f"claim {number}", f"“{segment.claim}”", judgments))
        return nodes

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

    def _first(self, kind: str) -> Event:
        return next((logged.event for logged in self.of_kind(kind)), Event())


def load_request(request: PageRequest) -> RecordedRequest:
    return RecordedRequest(request.client.audit.get_request(request.path["request_id"]))


def _key(citation: Citation) -> tuple[str, int, int, int]:
    return citation.document_id, citation.version, citation.start, citation.end
