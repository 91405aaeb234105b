"""Searching the record, and exporting what was found."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from urllib.parse import quote, unquote_plus

from starlette.responses import Response, StreamingResponse

from selfrag.errors import SelfRagError
from selfrag.frontends.console.filters import CALLS, OUTCOMES, RATINGS, VERDICTS, filter_query, read_filter
from selfrag.frontends.console.page_request import PageRequest, route

PAGE_SIZE = 50
# Lines are sent in chunks, because each chunk costs a thread switch.
_CHUNK_LINES = 100


def search(request: PageRequest) -> Response:
    form = {
        "calls": CALLS,
        "choices": {"outcome": OUTCOMES, "rating": RATINGS, "verdict": VERDICTS},
        "query": filter_query(request.fields),
    }
    try:
        found = request.client.audit.list_requests(
            read_filter(request.fields), page_size=PAGE_SIZE, page_token=request.field("page")
        )
    except SelfRagError as error:
        return request.page("search.html", error, found=None, **form)
    return request.page("search.html", found=found, **form)


def export(request: PageRequest) -> Response:
    where = read_filter(request.fields)
    found = request.client.audit.list_requests(where, page_size=1)
    chunks = _chunks(request.client.audit.export(where))
    # Fetch the first chunk now, so that a refusal can still be shown as a page. A later failure breaks
    # the connection, which a browser reports as a failed download.
    first = next(chunks)
    wanted = re.sub(r"\W+", "-", unquote_plus(filter_query(request.fields)))[:80] or "all-questions"
    count = f"{found.total}-requests" + ("-some-withheld" if found.withheld else "")
    name = f"selfrag-{request.identity.tenant}-{wanted}-{count}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.jsonl"
    return StreamingResponse(
        chain([first], chunks),
        media_type="application/jsonl",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"},
    )


def _chunks(lines: Iterator[str]) -> Iterator[str]:
    while chunk := list(islice(lines, _CHUNK_LINES)):
        yield "\n".join(chunk) + "\n"


ROUTES = [
    route("GET", "/requests", search),
    route("GET", "/export", export),
]
