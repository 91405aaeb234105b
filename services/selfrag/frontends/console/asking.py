"""Asking a question, and saying whether the answer helped."""

import hashlib
import secrets
from contextlib import suppress
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import Response

from selfrag.algorithm.policy import PRESETS
from selfrag.errors import ConflictError, SelfRagError
from selfrag.frontends.console.page_request import PageRequest, redirect, route
from selfrag.frontends.console.recorded_request import RecordedRequest, load_request
from selfrag.runtime.scope import DEFAULT_COLLECTION
from selfrag.v1.documents_pb2 import Collection

_FORM_FIELDS = ("question", "collection", "policy", "subject")


def show_form(request: PageRequest) -> Response:
    return _page(request, fields=QueryParams())


def ask(request: PageRequest) -> Response:
    question, collection, policy, subject = values = list(map(request.field, _FORM_FIELDS))
    # A form that is sent twice gets one answer, and one that is edited in between gets another.
    nonce = request.field("nonce")
    key = hashlib.sha256(repr([nonce, *values]).encode()).hexdigest() if nonce else ""
    try:
        if request.field("tenant") not in ("", request.identity.tenant):
            raise ConflictError(f"the tenant is now {request.identity.tenant}; ask again to ask there")
        client = request.client.scoped(collection=collection, subject=subject)
        answer = client.answer(question, policy=policy, idempotency_key=key)
    except SelfRagError as error:
        return _page(request, error)
    return redirect(f"/answers/{answer.request_id}")


def show_answer(request: PageRequest) -> Response:
    recorded = load_request(request)
    scope = recorded.summary.scope
    if not recorded.reviewable:
        return redirect(f"/requests/{recorded.summary.request_id}")
    values = recorded.summary.question, scope.collection, recorded.request.answer.policy.preset, scope.subject
    # The gateway accepts feedback only from the same user, with at least the same groups.
    own = scope.end_user == request.identity.name and set(scope.groups) <= set(request.identity.groups)
    return _page(
        request, recorded=recorded, own=own, fields=QueryParams(dict(zip(_FORM_FIELDS, values, strict=True)))
    )


def send_feedback(request: PageRequest) -> Response:
    request_id = request.path["request_id"]
    helpful = {"helpful": True, "unhelpful": False}.get(request.field("rating"))
    try:
        request.client.send_feedback(request_id, helpful=helpful, comment=request.field("comment"))
    except SelfRagError as error:
        return request.page("retry.html", error, form="feedback", request_id=request_id)
    return redirect(f"/answers/{request_id}#feedback")


def _form_order(collection: Collection) -> tuple[bool, int]:
    """Sort the default collection first, or the largest if that is empty. The form preselects the first."""
    return not (collection.name == DEFAULT_COLLECTION and collection.documents), -collection.documents


def _page(
    request: PageRequest,
    error: SelfRagError | None = None,
    recorded: RecordedRequest | None = None,
    **context: Any,
) -> Response:
    collections = {}
    # The form must show, with what was typed, even while the documents cannot be reached.
    with suppress(SelfRagError):
        collections = {
            collection.name: collection.documents
            for collection in sorted(request.client.list_collections(), key=_form_order)
        }
    nonce = secrets.token_hex(16)
    return request.page(
        "ask.html", error, recorded=recorded, collections=collections, presets=PRESETS, nonce=nonce, **context
    )


ROUTES = [
    route("GET", "/", show_form),
    route("POST", "/answers", ask),
    route("GET", "/answers/{request_id}", show_answer),
    route("POST", "/answers/{request_id}/feedback", send_feedback),
]
