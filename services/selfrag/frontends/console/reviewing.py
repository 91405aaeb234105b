"""One request's record, the queue of weak answers, and a reviewer's verdict."""

from dataclasses import replace

from starlette.responses import Response

from selfrag.errors import InvalidInputError, SelfRagError
from selfrag.frontends.console.case import open_case
from selfrag.frontends.console.visit import Visit, see
from selfrag.record.describe import words_for
from selfrag.v1.events_pb2 import REVIEW_VERDICT_UNSPECIFIED, RequestFilter, Review, ReviewVerdict

_PAGE_SIZE = 20
_VERDICTS = {words_for(ReviewVerdict, value): value for value in ReviewVerdict.values()}


def show_request(visit: Visit) -> Response:
    return visit.page("request.html", case=open_case(visit))


def show_queue(visit: Visit) -> Response:
    found = visit.client.audit.list_requests(
        RequestFilter(needs_review=True), page_size=_PAGE_SIZE, page_token=visit.field("page")
    )
    return visit.page("queue.html", found=found)


def review(visit: Visit) -> Response:
    request_id = visit.path["request_id"]
    judged = Review(
        verdict=_VERDICTS.get(visit.field("verdict"), REVIEW_VERDICT_UNSPECIFIED),
        correction=visit.field("correction"),
        note=visit.field("note"),
    )
    try:
        reviewer = replace(visit.identity, name=visit.identity.name or visit.field("reviewer"))
        if not reviewer.name:
            raise InvalidInputError("a review needs the reviewer's name")
        in_queue = visit.field("back") == "queue"
        response = see("/queue?reviewed=1" if in_queue else f"/requests/{request_id}#reviews")
        if reviewer != visit.identity:
            reviewer.remember(visit.request, response)
        reviewer.scope(visit.client).audit.review(request_id, judged)
    except SelfRagError as error:
        return visit.page("retry.html", error, form="review", request_id=request_id)
    return response
