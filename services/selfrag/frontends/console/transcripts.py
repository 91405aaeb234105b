"""What one customer was told, read from a verified export."""

from collections import defaultdict
from urllib.parse import urlencode

from starlette.datastructures import QueryParams
from starlette.responses import Response

from selfrag.errors import InvalidInputError
from selfrag.frontends.console.checked_export import check_export
from selfrag.frontends.console.filters import read_filter
from selfrag.frontends.console.page_request import PageRequest
from selfrag.frontends.console.recorded_request import RecordedRequest
from selfrag.record.events import join
from selfrag.v1.audit_pb2 import GetRequestResponse, LoggedEvent, RequestSummary

PAGE_SIZE = 500


def show_transcript(request: PageRequest) -> Response:
    party, name = request.field("party"), request.field("customer")
    if party not in ("subject", "user") or not name:
        raise InvalidInputError("a transcript needs a subject or an end user")
    audit, query = request.client.audit, urlencode({party: name})
    where = read_filter(QueryParams(query))
    page = audit.list_requests(where, page_size=PAGE_SIZE)
    summaries: list[RequestSummary] = list(page.requests)
    while page.next_page_token:
        page = audit.list_requests(where, page_size=PAGE_SIZE, page_token=page.next_page_token)
        summaries += page.requests

    checked = check_export(audit, where) if summaries else None
    events = defaultdict(list)
    for record in checked.records if checked else ():
        erased = "commitment" in record["body"] and "text" not in record
        event = join(record["body"], record.get("text"))
        events[event.request_id].append(LoggedEvent(sequence=record["sequence"], event=event, erased=erased))
    turns = [
        RecordedRequest(GetRequestResponse(summary=summary, events=events[summary.request_id]))
        for summary in reversed(summaries)
    ]
    return request.page("transcript.html", turns=turns, checked=checked, query=query, withheld=page.withheld)
