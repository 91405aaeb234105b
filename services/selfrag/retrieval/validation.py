"""Checks requests against the limits. The gateway has already checked their scope."""

import re
from collections.abc import Collection, Sized

from selfrag import limits
from selfrag.errors import InvalidInputError
from selfrag.retrieval.editions import Period
from selfrag.v1 import documents_pb2 as pb

PAGE_DOCUMENTS = 1_000
# For a title, a URL, a source and a file's name.
FIELD_CHARACTERS = 4_096

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def check_batch(items: Sized, what: str) -> None:
    _check_count(items, limits.BATCH_DOCUMENTS, what)
    if not len(items):
        raise InvalidInputError(f"the request has no {what}")


def check_id(document_id: str) -> None:
    if not document_id.strip():
        raise InvalidInputError("the document id is empty")
    _check_length(document_id, limits.ID_CHARACTERS, "the document id")
    if found := _CONTROL.search(document_id):
        raise InvalidInputError(f"the document id holds a control character (U+{ord(found[0]):04X})")


def check_document(document: pb.DocumentInput) -> None:
    check_id(document.id)
    if not document.HasField("file") and (not document.text or document.text.isspace()):
        raise InvalidInputError("the text is empty")
    fields = {"title": document.title, "URL": document.url, "source": document.source}
    for name, value in (fields | {"file name": document.file.name}).items():
        _check_length(value, FIELD_CHARACTERS, f"the {name}")
    _check_names(document.metadata, "metadata key")
    for value in document.metadata.values():
        _check_length(value, limits.TAG_CHARACTERS, "a metadata value")
    _check_names(document.allowed_groups, "allowed group")


def check_superseded(ids: Collection[str]) -> None:
    _check_count(ids, limits.TAGS, "superseded documents")
    for document_id in ids:
        check_id(document_id)


def check_search(request: pb.SearchRequest) -> None:
    if not request.queries:
        raise InvalidInputError("the request has no queries")
    _check_count(request.queries, limits.SEARCH_QUERIES, "queries")
    for number, query in enumerate(request.queries, start=1):
        name = f"query {number}" if len(request.queries) > 1 else "the query"
        if not query.strip():
            raise InvalidInputError(f"{name} is empty")
        _check_length(query, limits.QUESTION_CHARACTERS, name)
    check_range(request.limit, limits.SEARCH_PASSAGES, "the limit")
    if request.mode not in pb.SearchMode.values():
        raise InvalidInputError(f"there is no search mode {request.mode}")
    Period.of(request.filter)
    conditions = request.filter.conditions
    _check_names([condition.key for condition in conditions], "filter key")
    values = [value for condition in conditions for value in condition.values]
    _check_count(values, limits.FILTER_VALUES, "filter values")
    for value in values:
        _check_length(value, limits.TAG_CHARACTERS, "a filter value")
    for condition in conditions:
        if not condition.values:
            raise InvalidInputError(f"the filter on {condition.key!r} has no values, so nothing could match")


def check_range(number: int, most: int, what: str) -> None:
    """Zero is allowed, and selects the default."""
    if not 0 <= number <= most:
        raise InvalidInputError(f"{what} is {number}, and must be from 1 to {most:,}")


def _check_names(names: Collection[str], what: str) -> None:
    _check_count(names, limits.TAGS, f"{what}s")
    for name in names:
        if not name:
            raise InvalidInputError(f"one of the {what}s is empty")
        _check_length(name, limits.TAG_CHARACTERS, f"one of the {what}s")


def _check_count(items: Sized, most: int, what: str) -> None:
    if len(items) > most:
        raise InvalidInputError(f"{len(items):,} {what} are over the limit of {most:,}")


def _check_length(text: str, most: int, what: str) -> None:
    if len(text) > most:
        raise InvalidInputError(f"{what} has {len(text):,} characters, over the limit of {most:,}")
