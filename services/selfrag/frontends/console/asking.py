"""Asking questions in a conversation, and saying whether an answer helped."""

import secrets
from contextlib import suppress
from itertools import islice
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import Response

from selfrag.algorithm.policy import PRESETS
from selfrag.client import Client
from selfrag.errors import ConflictError, NotFoundError, SelfRagError
from selfrag.frontends.console.page_request import PageRequest, redirect, route
from selfrag.frontends.console.recorded_request import RecordedRequest, load_request
from selfrag.frontends.console.session import start_page
from selfrag.frontends.console.submissions import form_key, once
from selfrag.runtime.scope import DEFAULT_COLLECTION
from selfrag.v1.conversations_pb2 import GetConversationResponse
from selfrag.v1.documents_pb2 import Collection
from selfrag.v1.gateway_pb2 import AnswerResponse

_FORM_FIELDS = ("question", "collection", "policy", "subject", "conversation")
# Each earlier answer on the page is a read on the record, so only this many are shown. The rest are links.
_EARLIER_ANSWERS = 5
_LISTED_CONVERSATIONS = 200


def show_form(request: PageRequest) -> Response:
    if "ask" not in request.identity.roles:
        return redirect(start_page(request.identity))
    return _page(request, QueryParams())


def ask(request: PageRequest) -> Response:
    question, collection, policy, subject, conversation_id = map(request.field, _FORM_FIELDS)
    client = request.client.scoped(collection=collection, subject=subject)
    try:
        if request.field("tenant") not in ("", request.identity.tenant):
            raise ConflictError(f"the tenant is now {request.identity.tenant}; ask again to ask there")
        key = form_key(request) if request.field("nonce") else ""
        start = client.conversations.create
        thread_id = conversation_id or (once(request, start) if key else start()).id
        answer = client.answer(question, policy=policy, conversation_id=thread_id, idempotency_key=key)
    except SelfRagError as error:
        if "ask" not in request.identity.roles:
            raise
        return _page(request, request.fields, error)
    return redirect(f"/answers/{answer.request_id}{'#answer' if conversation_id else ''}")


def show_answer(request: PageRequest) -> Response:
    recorded = load_request(request)
    scope, asked, identity = recorded.summary.scope, recorded.request.answer, request.identity
    # The gateway gives an answer, and takes feedback, only from the same user with at least the same groups.
    own = scope.end_user == identity.name and set(scope.groups) <= set(identity.groups)
    if not (recorded.reviewable and own and "ask" in identity.roles):
        return redirect(f"/requests/{recorded.summary.request_id}")
    standing = request.client.get_answer(recorded.summary.request_id)
    values = "", scope.collection, asked.policy.preset, scope.subject, asked.conversation_id
    fields = QueryParams(dict(zip(_FORM_FIELDS, values, strict=True)))
    return _page(request, fields, recorded=recorded, standing=standing)


def list_conversations(request: PageRequest) -> Response:
    found = [
        (collection.name, conversation)
        for collection in request.client.list_collections()
        for conversation in islice(
            request.client.scoped(collection=collection.name).conversations.list(), _LISTED_CONVERSATIONS
        )
        if conversation.turn_count
    ]
    found.sort(key=lambda pair: pair[1].update_time.ToDatetime(), reverse=True)
    return request.page("conversations.html", conversations=found, most=_LISTED_CONVERSATIONS)


def open_conversation(request: PageRequest) -> Response:
    collection, conversation_id = request.field("collection"), request.path["conversation_id"]
    found = request.client.scoped(collection=collection).conversations.get(conversation_id)
    if found.turns and found.turns[-1].outcome and not found.turns[-1].withheld:
        return redirect(f"/answers/{found.turns[-1].request_id}#answer")
    subject = found.conversation.subject
    return _page(request, QueryParams(collection=collection, subject=subject, conversation=conversation_id))


def send_feedback(request: PageRequest) -> Response:
    request_id, comment = request.path["request_id"], request.field("comment")
    helpful = {"helpful": True, "unhelpful": False}.get(request.field("rating"))
    try:
        request.client.send_feedback(request_id, helpful=helpful, comment=comment)
    except SelfRagError as error:
        if "ask" not in request.identity.roles:
            raise
        return request.page("retry.html", error, form="feedback", request_id=request_id)
    return redirect(f"/answers/{request_id}#feedback")


def _form_order(collection: Collection) -> tuple[bool, int]:
    """Sort the default collection first, or the largest if that is empty. The form preselects the first."""
    return not (collection.name == DEFAULT_COLLECTION and collection.documents), -collection.documents


def _earlier_answers(
    client: Client, thread: GetConversationResponse, shown: str
) -> dict[str, AnswerResponse]:
    """The answers before the one that is shown, as they stand now. A turn would not tell of a verdict."""
    ids = [turn.request_id for turn in thread.turns if turn.outcome]
    earlier = ids[: ids.index(shown)] if shown in ids else ids
    answers = {}
    for request_id in earlier[-_EARLIER_ANSWERS:]:
        with suppress(SelfRagError):
            answers[request_id] = client.get_answer(request_id)
    return answers


def _page(
    request: PageRequest,
    fields: QueryParams,
    error: SelfRagError | None = None,
    recorded: RecordedRequest | None = None,
    **context: Any,
) -> Response:
    client = request.client.scoped(collection=fields.get("collection", ""))
    conversation_id, thread, collections = fields.get("conversation", ""), GetConversationResponse(), {}
    # The form must show, with what was typed, even while the documents cannot be reached.
    with suppress(SelfRagError):
        try:
            thread = client.conversations.get(conversation_id) if conversation_id else thread
        except NotFoundError:
            conversation_id = ""  # It has expired or was deleted, so the next question starts another.
        collections = {
            collection.name: collection.documents
            for collection in sorted(request.client.list_collections(), key=_form_order)
        }
    return request.page(
        "ask.html",
        error,
        fields=fields,
        recorded=recorded,
        conversation_id=conversation_id,
        turns=thread.turns,
        answers=_earlier_answers(client, thread, recorded.summary.request_id if recorded else ""),
        collections=collections,
        presets=PRESETS,
        nonce=secrets.token_hex(16),
        **context,
    )


ROUTES = [
    route("GET", "/", show_form),
    route("POST", "/answers", ask),
    route("GET", "/answers/{request_id}", show_answer),
    route("POST", "/answers/{request_id}/feedback", send_feedback),
    route("GET", "/conversations", list_conversations),
    route("GET", "/conversations/{conversation_id}", open_conversation),
]
