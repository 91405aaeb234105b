"""The compliance page: holds, erasure and the chain check, and the forms for replay and transcripts."""

import json
import re
import secrets
from collections.abc import Callable

from google.protobuf.json_format import MessageToDict
from starlette.responses import Response
from starlette.routing import Route

from selfrag.algorithm.policy import PRESETS
from selfrag.client.audit import AuditClient
from selfrag.errors import InvalidInputError, SelfRagError
from selfrag.frontends.console.checked_export import check_export
from selfrag.frontends.console.page_request import PageRequest, redirect, route
from selfrag.frontends.console.replaying import replay
from selfrag.frontends.console.submissions import once
from selfrag.frontends.console.transcripts import show_transcript
from selfrag.v1.events_pb2 import Target

_KINDS = {"subject": "Subject", "end_user": "End user", "request_id": "Request", "document_id": "Document"}
_PRESETS = {"": "As recorded"} | {name: name for name in PRESETS}


def show_compliance(request: PageRequest, error: SelfRagError | None = None, sent: str = "") -> Response:
    """With an error, `sent` is the path of the form that caused it, which keeps what was typed."""
    holds, nonce = request.client.audit.list_holds(), secrets.token_hex(16)
    return request.page(
        "compliance.html", error, holds=holds, kinds=_KINDS, presets=_PRESETS, nonce=nonce, sent=sent
    )


def place_hold(request: PageRequest) -> Response:
    everything = request.field("kind") == "everything"
    if everything and request.field("name"):
        raise InvalidInputError("a hold on the whole tenant takes no name")
    target = Target(everything=True) if everything else _target(request)
    once(request, lambda: _audit(request).place_hold(target, request.field("reason")).id)
    return redirect("/compliance#holds")


def release_hold(request: PageRequest) -> Response:
    once(request, lambda: request.client.audit.release_hold(request.field("hold"), request.field("reason")))
    return redirect("/compliance#holds")


def preview_erasure(request: PageRequest) -> Response:
    counts = _audit(request).erase(_target(request), _erasure_reason(request), dry_run=True)
    return request.page("erasure_preview.html", counts=counts, kinds=_KINDS, nonce=secrets.token_hex(16))


def erase(request: PageRequest) -> Response:
    """Answer with the certificate itself. A page to redirect to would need the name kept somewhere."""
    if request.field("tenant") != request.identity.tenant:
        raise InvalidInputError(f"the tenant is now {request.identity.tenant}; preview the erasure again")
    counts = once(request, lambda: _audit(request).erase(_target(request), _erasure_reason(request)))
    receipt = json.dumps(MessageToDict(counts.receipt, preserving_proto_field_name=True), indent=2)
    return request.page("certificate.html", counts=counts, kinds=_KINDS, receipt=receipt)


def check_chain(request: PageRequest) -> Response:
    return request.page("chain_check.html", checked=check_export(request.client.audit))


def _audit(request: PageRequest) -> AuditClient:
    return request.client.scoped(collection=request.field("collection")).audit


def _target(request: PageRequest) -> Target:
    if request.field("kind") not in _KINDS:
        raise InvalidInputError("name a request, an end user, a subject or a document")
    target = Target()
    setattr(target, request.field("kind"), request.field("name"))
    return target


def _erasure_reason(request: PageRequest) -> str:
    name, reason = request.field("name"), request.field("reason")
    repeated = name and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", reason, re.IGNORECASE)
    if repeated and request.field("kind") != "request_id":
        raise InvalidInputError("the reason stays on the record, so it must not repeat the erased name")
    return reason


def _form(path: str, handler: Callable[[PageRequest], Response]) -> Route:
    """Take the form by POST, which keeps names out of URLs. A refusal shows the forms again."""

    def handle(request: PageRequest) -> Response:
        try:
            return handler(request)
        except SelfRagError as error:
            return show_compliance(request, error, path)

    return route("POST", f"/compliance/{path}", handle)


ROUTES = [
    route("GET", "/compliance", show_compliance),
    _form("transcript", show_transcript),
    _form("hold", place_hold),
    _form("release", release_hold),
    _form("preview", preview_erasure),
    _form("erase", erase),
    _form("replay", replay),
    _form("check", check_chain),
]
