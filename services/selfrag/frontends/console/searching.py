"""Searching the record, and exporting what was found."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice

from starlette.responses import Response, StreamingResponse

from selfrag.errors import SelfRagError
from selfrag.frontends.console.filters import CALLS, OUTCOMES, filter_query, read_filter
from selfrag.frontends.console.visit import Visit

_PAGE_SIZE = 50
# Each chunk costs a switch of threads.
_CHUNK_LINES = 100


def search(visit: Visit) -> Response:
    form = {"calls": CALLS, "outcomes": OUTCOMES, "query": filter_query(visit.fields)}
    try:
        found = visit.client.audit.list_requests(
            read_filter(visit.fields), page_size=_PAGE_SIZE, page_token=visit.field("page")
        )
    except SelfRagError as error:
        return visit.page("search.html", error, found=None, **form)
    return visit.page("search.html", found=found, **form)


def export(visit: Visit) -> Response:
    chunks = _chunks(visit.client.audit.export(read_filter(visit.fields)))
    # A refusal comes with the first chunk, while a page can still say so. A later failure breaks the
    # connection, which a browser reports as a failed download.
    first = next(chunks)
    name = f"selfrag-{visit.identity.tenant}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.jsonl"
    return StreamingResponse(
        chain([first], chunks),
        media_type="application/jsonl",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


def _chunks(lines: Iterator[str]) -> Iterator[str]:
    while chunk := list(islice(lines, _CHUNK_LINES)):
        yield "\n".join(chunk) + "\n"
