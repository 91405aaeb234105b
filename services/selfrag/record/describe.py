"""Events and enum values in a few words, for a terminal, a spreadsheet or a page."""

from typing import Any

from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.documents_pb2 import Change
from selfrag.v1.events_pb2 import Event, ReviewVerdict
from selfrag.v1.gateway_pb2 import Rating


def words_for(enum: Any, value: int) -> str:
    """Turn `OUTCOME_PARTIALLY_SUPPORTED` into "partially supported", and the unspecified value into ""."""
    if value not in enum.values():
        return str(value)
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return str(enum.Name(value)).removeprefix(prefix).replace("_", " ").lower() if value else ""


def event_kind(event: Event) -> str:
    kind = event.WhichOneof("payload") or "unknown"
    if kind == "step":
        return words_for(trace.ActionKind, event.step.action.kind)
    return kind.replace("_", " ")


def event_detail(event: Event) -> str:
    return " ".join(str(part) for part in _parts(event) if part)


def _parts(event: Event) -> list[object]:
    match event.WhichOneof("payload"):
        case "request":
            request = event.request
            return [request.method, request.answer.question, request.verify.text, *request.search.queries]
        case "step":
            step = event.step
            reflections = [
                *step.reflections,
                *(reflection for hit in step.hits for reflection in hit.reflections),
            ]
            likeliest = [
                max(reflection.probabilities.items(), key=lambda pair: pair[1]) for reflection in reflections
            ]
            judgments = [f"{token} {probability:.2f}" for token, probability in likeliest]
            return [
                step.candidate.id or step.action.candidate_id,
                step.query,
                step.candidate.text,
                *judgments,
            ]
        case "decision":
            decision = event.decision
            return [
                words_for(trace.DecisionKind, decision.kind),
                decision.candidate_id,
                f"({decision.reason})",
            ]
        case "result":
            return [words_for(trace.Outcome, event.result.answer.outcome), event.result.answer.text]
        case "failure":
            return [event.failure.code, event.failure.message]
        case "document_change":
            change = event.document_change
            if not change.change:
                return ["may have changed", change.document_id]
            return [
                words_for(Change, change.change),
                change.document_id,
                change.error or f"v{change.version}",
            ]
        case "feedback":
            return [words_for(Rating, event.feedback.rating), event.feedback.comment]
        case "review":
            review = event.review
            return [words_for(ReviewVerdict, review.verdict), review.correction, review.note, _by(event)]
        case "read":
            return [event.read.method, event.read.document_id, _by(event)]
        case "erasure":
            erasure = event.erasure
            return [f"{len(erasure.sequences)} events of one {erasure.kind}", erasure.reason, _by(event)]
        case "hold":
            return [
                "released" if event.hold.released else "placed",
                event.hold.id,
                event.hold.reason,
                _by(event),
            ]
        case "api_key":
            key = event.api_key
            return ["revoked" if key.HasField("revoke_time") else "created", key.id, key.name, _by(event)]
        case "loss":
            return [f"the {event.loss.store} database {event.loss.fault}", event.loss.reason, _by(event)]
        case "retention":
            return [f"{event.retention.events} events up to {event.retention.through_sequence}"]
    return []


def _by(event: Event) -> str:
    return f"(by {event.scope.end_user})" if event.scope.end_user else ""
