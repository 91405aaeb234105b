"""Checks a request against the stated limits before any work starts."""

import re
from collections.abc import Sized

from selfrag import limits
from selfrag.errors import InvalidInputError, NotFoundError
from selfrag.runtime.scope import DEFAULT_COLLECTION, DEFAULT_TENANT
from selfrag.text.words import words
from selfrag.v1.gateway_pb2 import AnswerRequest, Evidence, Feedback, JudgeRequest, Rating, VerifyRequest
from selfrag.v1.policy_pb2 import Strategy
from selfrag.v1.reflection_pb2 import GROUP_IS_REL, GROUP_IS_USE, GROUP_RETRIEVE
from selfrag.v1.scope_pb2 import PURPOSE_SHADOW, Scope

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_ISSUED_ID = re.compile(r"[0-9a-f]{32}")


def validate_scope(scope: Scope) -> None:
    """Check a scope, and fill in its defaults. The services behind the gateway rely on both."""
    scope.tenant = scope.tenant or DEFAULT_TENANT
    scope.collection = scope.collection or DEFAULT_COLLECTION
    for kind, name in (("tenant", scope.tenant), ("collection", scope.collection)):
        if not _NAME.fullmatch(name):
            raise InvalidInputError(
                f"the {kind} name {name[:80]!r} must be 1 to 63 letters, digits, '-', '_' or '.', "
                "and start with a letter or digit"
            )
    if scope.purpose == PURPOSE_SHADOW:
        raise InvalidInputError("only the gateway makes shadow requests; use PURPOSE_EVALUATION to measure")
    _require_at_most("the request", scope.labels, limits.TAGS, "labels")
    _require_at_most("the request", scope.groups, limits.GROUPS, "groups")
    for text in (scope.end_user, scope.subject, *scope.groups, *scope.labels, *scope.labels.values()):
        _require_at_most("an end user, subject, group or label", text, limits.TAG_CHARACTERS, "characters")


def validate_question(request: AnswerRequest) -> None:
    _require_text("the question", request.question, limits.QUESTION_CHARACTERS)
    _require_at_most(
        "the text of the instructions", request.instructions, limits.INSTRUCTION_CHARACTERS, "characters"
    )
    _require_at_most("the idempotency key", request.idempotency_key, limits.TAG_CHARACTERS, "characters")
    if request.conversation_id and request.history:
        raise InvalidInputError("give a history or a conversation id, not both")
    if request.conversation_id:
        validate_conversation_id(request.conversation_id)
    _require_at_most("the history", request.history, limits.HISTORY_TURNS, "turns")
    _require_at_most(
        "the history", "".join(t.text for t in request.history), limits.HISTORY_CHARACTERS, "characters"
    )
    for turn in request.history:
        if turn.role not in ("user", "assistant"):
            raise InvalidInputError(f"a turn's role must be 'user' or 'assistant', not {turn.role[:40]!r}")
    _require_at_most("the question", request.choices, limits.CHOICES, "choices")
    for choice in request.choices:
        _require_text("a choice", choice, limits.CHOICE_CHARACTERS)
    distinct = {" ".join(choice.casefold().split()) for choice in request.choices}
    if request.choices and (len(distinct) < 2 or len(distinct) < len(request.choices)):
        raise InvalidInputError("give two or more choices, all different")
    if request.strategy not in Strategy.values():
        raise InvalidInputError(f"there is no strategy {request.strategy}")


def validate_conversation_id(conversation_id: str) -> None:
    """The id stays on the record even after erasure, so it must be a random id and not a user's text."""
    if not _ISSUED_ID.fullmatch(conversation_id):
        raise NotFoundError("there is no conversation with that id; `selfrag conversations list` shows yours")


def validate_statement(text: str) -> None:
    _require_text("the statement", text, limits.QUESTION_CHARACTERS)


def validate_feedback(feedback: Feedback) -> None:
    if feedback.rating not in Rating.values() or not (feedback.rating or feedback.comment.strip()):
        raise InvalidInputError("feedback needs a rating, helpful or unhelpful, or a comment")
    _require_at_most("the comment", feedback.comment, limits.NOTE_CHARACTERS, "characters")


def validate_verification(request: VerifyRequest) -> None:
    _require_text("the text", request.text, limits.VERIFY_CHARACTERS)
    if not words(request.text):
        raise InvalidInputError("the text has no words to verify")
    _require_at_most("the question", request.question, limits.QUESTION_CHARACTERS, "characters")
    _validate_evidence(request.evidence)


def validate_judgment(request: JudgeRequest) -> None:
    if request.group not in (GROUP_RETRIEVE, GROUP_IS_REL, GROUP_IS_USE):
        raise InvalidInputError("the group must be Retrieve, IsRel or IsUse; Verify judges IsSup")
    _require_text("the question", request.question, limits.QUESTION_CHARACTERS)
    if request.text or request.group == GROUP_IS_USE:
        _require_text("the text", request.text, limits.VERIFY_CHARACTERS)
    if request.group != GROUP_RETRIEVE and not request.evidence.texts:
        raise InvalidInputError("IsRel and IsUse need evidence")
    _validate_evidence(request.evidence)


def _validate_evidence(evidence: Evidence) -> None:
    _require_at_most("the evidence", evidence.texts, limits.EVIDENCE_TEXTS, "texts")
    _require_at_most("the evidence", "".join(evidence.texts), limits.EVIDENCE_CHARACTERS, "characters")


def _require_text(what: str, text: str, limit: int) -> None:
    _require_at_most(what, text, limit, "characters")
    if not any(character.isprintable() and not character.isspace() for character in text):
        raise InvalidInputError(f"{what} is empty")


def _require_at_most(what: str, items: Sized, limit: int, unit: str) -> None:
    if len(items) > limit:
        raise InvalidInputError(f"{what} has {len(items):,} {unit}, and the limit is {limit:,}")
