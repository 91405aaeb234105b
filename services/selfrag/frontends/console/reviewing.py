"""One request's record, the queue of weak answers, and a reviewer's verdict."""

from dataclasses import replace

from starlette.responses import Response

from selfrag.errors import ConflictError, InvalidInputError, SelfRagError
from selfrag.frontends.console.page_request import PageRequest, redirect, route
from selfrag.frontends.console.recorded_request import load_request
from selfrag.record.describe import words_for
from selfrag.v1.events_pb2 import REVIEW_VERDICT_UNSPECIFIED, RequestFilter, Review, ReviewVerdict

PAGE_SIZE = 20
_VERDICTS = {words_for(ReviewVerdict, value): value for value in ReviewVerdict.values()}


def show_request(request: PageRequest) -> Response:
    return request.page("request.html", recorded=load_request(request))


def show_queue(request: PageRequest) -> Response:
    found = request.client.audit.list_requests(
        RequestFilter(needs_review=True), page_size=PAGE_SIZE, page_token=request.field("page")
    )
    return request.page("queue.html", found=found)


def review(request: PageRequest) -> Response:
    request_id = request.path["request_id"]
    verdict = Review(
        verdict=_VERDICTS.get(request.field("verdict"), REVIEW_VERDICT_UNSPECIFIED),
        correction=request.field("correction"),
        note=request.field("note"),
        this_request_only=bool(request.field("this_request_only")),
    )
    seen = request.field("replaces")
    replaces = int(seen) if seen.isdecimal() and len(seen) < 18 else None
    try:
        reviewer = replace(request.identity, name=request.identity.name or request.field("reviewer"))
        if not reviewer.name:
            raise InvalidInputError("a review needs the reviewer's name")
        in_queue = request.field("back") == "queue"
        response = redirect("/queue?reviewed=1" if in_queue else f"/requests/{request_id}#reviews")
        if reviewer != request.identity:
            reviewer.remember(request.http, response)
        reviewer.scope(request.client).audit.review(request_id, verdict, replaces=replaces)
    except SelfRagError as error:
        if isinstance(error, ConflictError):
            # The page tells of the newer review, so sending its form again overturns that one knowingly.
            replaces = request.client.audit.get_request(request_id, omit_text=True).summary.review_sequence
        shown = "" if replaces is None else replaces
        return request.page("retry.html", error, form="review", request_id=request_id, replaces=shown)
    return response


ROUTES = [
    route("GET", "/requests/{request_id}", show_request),
    route("POST", "/requests/{request_id}/review", review),
    route("GET", "/queue", show_queue),
]
