"""Listing, reading, uploading and deleting documents."""

import posixpath
from itertools import islice
from typing import Any
from urllib.parse import urlencode

from anyio import from_thread
from starlette.datastructures import FormData, QueryParams, UploadFile
from starlette.responses import Response

from selfrag import limits
from selfrag.client import Client
from selfrag.errors import InvalidInputError, NotFoundError, PermissionDeniedError, SelfRagError
from selfrag.frontends.console.excerpts import excerpt
from selfrag.frontends.console.page_request import PageRequest, redirect, route
from selfrag.frontends.console.sources import CONTEXT_CHARACTERS
from selfrag.runtime.scope import DEFAULT_COLLECTION
from selfrag.v1 import documents_pb2 as pb

PAGE_DOCUMENTS = 100
# What is left of the body's limit is room for the form's other fields and the files' names.
_FILES_BYTES = limits.MESSAGE_BYTES - 2**20


def list_documents(request: PageRequest) -> Response:
    return _list_page(request)


def show_document(request: PageRequest) -> Response:
    client, document_id, version = _client(request), request.field("id"), request.field("version") or "0"
    if not (version.isdecimal() and len(version) < 10):
        raise InvalidInputError("the version must be a whole number")
    if {"ask", "review"} & set(request.identity.roles):
        document = client.get_document(document_id, int(version))
    else:
        document = _listed(client, document_id)
    margin = len(document.text) if request.field("whole") else CONTEXT_CHARACTERS
    return request.page(
        "document.html",
        collection=client.scope.collection,
        document=document,
        excerpt=excerpt(document, margin),
        most_bytes=_FILES_BYTES,
    )


def upload(request: PageRequest) -> Response:
    if "ingest" not in request.identity.roles:
        raise PermissionDeniedError("uploading needs the ingest role, which this key or token lacks")

    async def read_form() -> FormData:
        return await request.http.form(max_files=limits.BATCH_DOCUMENTS)

    form = from_thread.run(read_form)
    try:
        request.fields = QueryParams({name: value for name, value in form.items() if isinstance(value, str)})
        _check_tenant(request)
        files = [file for file in form.getlist("files") if isinstance(file, UploadFile) and file.filename]
        if not files:
            raise InvalidInputError("choose a file to upload")
        settings = _settings(request)
        changes: list[pb.DocumentChange] = []
        for file in files:
            changes.append(_store(request, file, settings, {change.document_id for change in changes}))
    except SelfRagError as error:
        return _list_page(request, error)
    finally:
        from_thread.run(form.close)
    return _list_page(request, changes=changes, unchanged=pb.CHANGE_UNCHANGED)


def delete(request: PageRequest) -> Response:
    _check_tenant(request)
    client = _client(request)
    [change] = client.delete(request.field("id"))
    if change.error:
        raise NotFoundError(change.error)
    return redirect(f"/documents?{urlencode({'collection': client.scope.collection, 'deleted': 1})}")


def _client(request: PageRequest) -> Client:
    return request.client.scoped(collection=request.field("collection") or DEFAULT_COLLECTION)


def _check_tenant(request: PageRequest) -> None:
    if request.field("tenant") not in ("", request.identity.tenant):
        raise InvalidInputError(f"the tenant is now {request.identity.tenant}, so nothing was changed")


def _listed(client: Client, document_id: str) -> pb.Document:
    """The ingest role alone may list documents, but not get one."""
    found = next((document for document in client.list_documents() if document.id >= document_id), None)
    if found is None or found.id != document_id:
        raise NotFoundError(f"no document {document_id!r} in the collection {client.scope.collection!r}")
    return found


def _settings(request: PageRequest) -> pb.DocumentInput:
    """What the form sets on every file."""
    groups, pairs = (
        list(filter(None, map(str.strip, request.field(name).split("\n")))) for name in ("groups", "metadata")
    )
    settings = pb.DocumentInput(allowed_groups=groups, keep_settings=not request.field("reset"))
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InvalidInputError(f"the metadata {pair[:40]!r} is not written as key=value")
        settings.metadata[key.strip()] = value.strip()
    return settings


def _store(
    request: PageRequest, file: UploadFile, settings: pb.DocumentInput, taken: set[str]
) -> pb.DocumentChange:
    """Each file has a call and a deadline of its own, so that one failure leaves the others stored."""
    name = file.filename or ""
    document_id = request.field("id") or posixpath.join(request.field("folder"), name)
    if posixpath.splitext(name)[1] == posixpath.splitext(document_id)[1]:
        # A document is searched under its folder's name only if its id ends with its file's name.
        name = posixpath.basename(document_id)
    document = pb.DocumentInput(id=document_id, file=pb.File(name=name, data=file.file.read()))
    document.MergeFrom(settings)
    try:
        if document_id in taken:
            raise InvalidInputError("an earlier file of this upload has the same name")
        return _client(request).upsert([document])[0]
    except SelfRagError as error:
        return pb.DocumentChange(document_id=document_id, change=pb.CHANGE_FAILED, error=str(error))


def _list_page(request: PageRequest, error: SelfRagError | None = None, **context: Any) -> Response:
    client, words, after = _client(request), request.field("find").casefold(), request.field("after")
    collections: list[pb.Collection] = []
    found: list[pb.Document] = []
    # What became of an upload must show even if the documents cannot be listed.
    try:
        collections = client.list_collections()
        matching = (
            document
            for document in client.list_documents()
            if document.id > after
            and words in f"{document.id}\n{document.title}".casefold()
            and (document.warnings or not request.field("partly_read"))
        )
        found = list(islice(matching, PAGE_DOCUMENTS + 1))
    except SelfRagError as failure:
        error = error or failure
    return request.page(
        "documents.html",
        error,
        collection=client.scope.collection,
        collections=collections,
        found=found[:PAGE_DOCUMENTS],
        more=len(found) > PAGE_DOCUMENTS,
        most_bytes=_FILES_BYTES,
        **context,
    )


# An id may hold slashes and dots, which a browser would resolve in a path, so it goes in the query.
ROUTES = [
    route("GET", "/documents", list_documents),
    route("POST", "/documents", upload, upload_bytes=limits.MESSAGE_BYTES),
    route("GET", "/documents/view", show_document),
    route("POST", "/documents/delete", delete),
]
