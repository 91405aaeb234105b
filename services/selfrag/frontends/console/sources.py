"""A cited version of a document, with the quote marked."""

from dataclasses import dataclass

from starlette.responses import Response

from selfrag.errors import NotFoundError, SelfRagError
from selfrag.frontends.console.case import Case, open_case
from selfrag.frontends.console.visit import Visit
from selfrag.v1.documents_pb2 import Document
from selfrag.v1.passage_pb2 import Citation

# On each side of the quote. A browser takes many seconds to lay out a whole book.
_CONTEXT_CHARACTERS = 50_000


@dataclass(frozen=True)
class Excerpt:
    before: str
    quote: str
    after: str
    whole: bool


def show_source(visit: Visit) -> Response:
    case = open_case(visit)
    numbered = {str(number): source for number, source in enumerate(case.sources, 1)}
    if (source := numbered.get(visit.path["number"])) is None:
        raise NotFoundError(
            "the request was erased" if case.summary.erased else "the request has no such source"
        )
    context = {"case": case, "source": source, "number": int(visit.path["number"])}
    try:
        document = _document(visit, case, source)
    except SelfRagError as error:
        return visit.page("source.html", error, document=None, **context)
    margin = len(document.text) if visit.field("whole") else _CONTEXT_CHARACTERS
    return visit.page(
        "source.html", document=document, excerpt=_excerpt(document.text, source, margin), **context
    )


def _document(visit: Visit, case: Case, source: Citation) -> Document:
    if source.version:
        # With the reader's own groups: those of whoever asked would open any restricted document.
        client = visit.client.scoped(collection=case.summary.scope.collection)
        return client.get_document(source.document_id, source.version)
    # Evidence that came with a Verify call has no version, and is named by its position.
    evidence = {str(at): text for at, text in enumerate(case.request.verify.evidence.texts)}
    if source.document_id not in evidence:
        raise NotFoundError("the evidence is no longer on the record")
    return Document(text=evidence[source.document_id])


def _excerpt(text: str, source: Citation, margin: int) -> Excerpt:
    first, last = max(0, source.start - margin), source.end + margin
    return Excerpt(
        text[first : source.start],
        text[source.start : source.end],
        text[source.end : last],
        whole=first == 0 and last >= len(text),
    )
