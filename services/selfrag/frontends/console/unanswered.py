"""The questions that got no answer, grouped so that the documents' owners can see what to write."""

from collections import defaultdict
from collections.abc import Iterable

from starlette.responses import Response

from selfrag.frontends.console.page_request import PageRequest, route
from selfrag.v1.audit_pb2 import RequestSummary
from selfrag.v1.events_pb2 import RequestFilter
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED

_LATEST = 500

Topic = tuple[str, ...]


def show_unanswered(request: PageRequest) -> Response:
    where = RequestFilter(method="Answer", outcome=OUTCOME_ABSTAINED)
    found = request.client.audit.list_requests(where, page_size=_LATEST)
    return request.page("unanswered.html", found=found, topics=by_topic(found.requests))


def by_topic(summaries: Iterable[RequestSummary]) -> list[tuple[Topic, list[RequestSummary]]]:
    """A topic is the collection, document and section that the search found nearest. The largest is first."""
    topics = defaultdict(list)
    for summary in summaries:
        if summary.question and not summary.scope.purpose:
            source = summary.source
            topics[summary.scope.collection, source.document_id, *source.section].append(summary)
    return sorted(topics.items(), key=lambda topic: -len(topic[1]))


ROUTES = [route("GET", "/unanswered", show_unanswered)]
