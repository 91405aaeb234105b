"""A cited version of a document, with the quote marked."""

from starlette.responses import Response

from selfrag.errors import NotFoundError, SelfRagError
from selfrag.frontends.console.excerpts import excerpt
from selfrag.frontends.console.page_request import PageRequest, route
from selfrag.frontends.console.recorded_request import RecordedRequest, load_request
from selfrag.v1.documents_pb2 import Document
from selfrag.v1.passage_pb2 import Citation

# How much text to show on each side of the quote. A browser takes many seconds to lay out a whole book.
CONTEXT_CHARACTERS = 50_000


def show_source(request: PageRequest) -> Response:
    recorded = load_request(request)
    numbered = {str(number): source for number, source in enumerate(recorded.sources, 1)}
    if (source := numbered.get(request.path["number"])) is None:
        raise NotFoundError(
            "the request was erased" if recorded.summary.erased else "the request has no such source"
        )
    context = {"recorded": recorded, "source": source, "number": int(request.path["number"])}
    try:
        document = _document(request, recorded, source)
    except SelfRagError as error:
        return request.page("source.html", error, document=None, **context)
    margin = len(document.text) if request.field("whole") else CONTEXT_CHARACTERS
    return request.page(
        "source.html",
        document=document,
        excerpt=excerpt(document, margin, source.start, source.end),
        **context,
    )


def _document(request: PageRequest, recorded: RecordedRequest, source: Citation) -> Document:
    if source.version:
        # Use the reader's own groups. The asker's groups would let the reader open restricted documents.
        client = request.client.scoped(collection=recorded.summary.scope.collection)
        return client.get_document(source.document_id, source.version)
    # Evidence that came with a Verify call has no version, and is named by its position.
    evidence = {str(at): text for at, text in enumerate(recorded.request.verify.evidence.texts)}
    if source.document_id not in evidence:
        raise NotFoundError("the evidence is no longer on the record")
    return Document(text=evidence[source.document_id])


ROUTES = [
    route("GET", "/requests/{request_id}/sources/{number}", show_source),
]
