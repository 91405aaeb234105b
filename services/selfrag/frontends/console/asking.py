"""Asking a question, and saying whether the answer helped."""

import hashlib
import secrets
from contextlib import suppress
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import Response

from selfrag.algorithm.policy import PRESETS
from selfrag.errors import ConflictError, SelfRagError
from selfrag.frontends.console.case import Case, open_case
from selfrag.frontends.console.visit import Visit, see
from selfrag.runtime.scope import DEFAULT_COLLECTION
from selfrag.v1.documents_pb2 import Collection

_ASKED = ("question", "collection", "policy", "subject")


def show_form(visit: Visit) -> Response:
    return _page(visit, fields=QueryParams())


def ask(visit: Visit) -> Response:
    question, collection, policy, subject = asked = list(map(visit.field, _ASKED))
    # A form that is sent twice gets one answer, and one that is edited in between gets another.
    nonce = visit.field("nonce")
    key = hashlib.sha256(repr([nonce, *asked]).encode()).hexdigest() if nonce else ""
    try:
        if visit.field("tenant") not in ("", visit.identity.tenant):
            raise ConflictError(f"the tenant is now {visit.identity.tenant}; ask again to ask there")
        client = visit.client.scoped(collection=collection, subject=subject)
        answer = client.answer(question, policy=policy, idempotency_key=key)
    except SelfRagError as error:
        return _page(visit, error)
    return see(f"/answers/{answer.request_id}")


def show_answer(visit: Visit) -> Response:
    case = open_case(visit)
    scope = case.summary.scope
    if not case.reviewable:
        return see(f"/requests/{case.summary.request_id}")
    asked = case.summary.question, scope.collection, case.request.answer.policy.preset, scope.subject
    # The gateway takes feedback only from whoever could have asked.
    own = scope.end_user == visit.identity.name and set(scope.groups) <= set(visit.identity.groups)
    return _page(visit, case=case, own=own, fields=QueryParams(dict(zip(_ASKED, asked, strict=True))))


def send_feedback(visit: Visit) -> Response:
    request_id = visit.path["request_id"]
    helpful = {"helpful": True, "unhelpful": False}.get(visit.field("rating"))
    try:
        visit.client.send_feedback(request_id, helpful=helpful, comment=visit.field("comment"))
    except SelfRagError as error:
        return visit.page("retry.html", error, form="feedback", request_id=request_id)
    return see(f"/answers/{request_id}#feedback")


def _place(collection: Collection) -> tuple[bool, int]:
    """The first is preselected: the default collection, as at every door, or the fullest if that is empty."""
    return not (collection.name == DEFAULT_COLLECTION and collection.documents), -collection.documents


def _page(
    visit: Visit, error: SelfRagError | None = None, case: Case | None = None, **context: Any
) -> Response:
    collections = {}
    # The form must show, with what was typed, even while the documents cannot be reached.
    with suppress(SelfRagError):
        collections = {
            each.name: each.documents for each in sorted(visit.client.list_collections(), key=_place)
        }
    nonce = secrets.token_hex(16)
    return visit.page(
        "ask.html", error, case=case, collections=collections, presets=PRESETS, nonce=nonce, **context
    )
