"""The metrics about answers. They come from recorded events, so they agree with the audit log."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any

from selfrag.runtime.telemetry import active_meters, set_span_attribute
from selfrag.v1.events_pb2 import Event, Result
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED, OUTCOME_UNVERIFIED, AbstentionReason, ActionKind, Outcome

if TYPE_CHECKING:
    from selfrag.runtime.telemetry.meters import Meters

_SCORES = tuple(tenths / 10 for tenths in range(1, 11))
_CONTINUITY = ("continued", "rewritten", "recalled")


def start_counting() -> None:
    """Export the metrics before the first answer."""
    if meters := active_meters():
        _metrics(meters)


def count_events(first_event: Event, committed: Sequence[Event]) -> None:
    """Update the metrics from a call's events, once they are in the audit log."""
    if meters := active_meters():
        _metrics(meters).count(first_event, committed)


class _AnswerMetrics:
    def __init__(self, meters: "Meters") -> None:
        self._stages = meters.timer("selfrag.stage.duration", "Steps of an answer, waiting included")
        self._answer_seconds = meters.timer("selfrag.answer.duration", "Whole answers")
        self._answers = meters.counter("selfrag.answers", "{answer}", "Answers, abstentions included")
        self._abstentions = meters.counter("selfrag.abstentions", "{answer}", "Abstentions")
        self._support = meters.histogram(
            "selfrag.answer.support", "", "IsSup of an answer's weakest checked segment", _SCORES
        )
        self._turns = meters.counter(
            "selfrag.conversation.turns", "{answer}", "Answers within a conversation"
        )
        # Every series starts at zero, because Prometheus's rate() misses a series' first value.
        for reason in _labels(AbstentionReason):
            self._abstentions.add(0, {"reason": reason})
        for outcome in _labels(Outcome):
            for retrieved in (False, True):
                self._answers.add(0, {"outcome": outcome, "retrieved": retrieved})
            for flags in product((False, True), repeat=len(_CONTINUITY)):
                self._turns.add(0, _turn(outcome, flags))

    def count(self, first_event: Event, committed: Sequence[Event]) -> None:
        set_span_attribute("selfrag.request_id", first_event.request_id)
        if first_event.request.method != "Answer" or first_event.scope.purpose:
            return
        for event in committed:
            if event.HasField("step"):
                stage = _label(ActionKind, event.step.action.kind)
                self._stages.record(event.step.seconds, {"stage": stage})
        # A result with a failure after it never reached the caller.
        if committed[-1].result.HasField("answer"):
            self._count_answer(first_event.request.answer, committed[-1].result)

    def _count_answer(self, request: AnswerRequest, result: Result) -> None:
        answer = result.answer
        outcome = _label(Outcome, answer.outcome)
        set_span_attribute("selfrag.outcome", outcome)
        self._answers.add(1, {"outcome": outcome, "retrieved": answer.retrieved})
        self._answer_seconds.record(result.seconds)
        if answer.outcome == OUTCOME_ABSTAINED:
            self._abstentions.add(1, {"reason": _label(AbstentionReason, answer.abstention.reason)})
        if checked := [
            segment.support for segment in answer.segments if segment.outcome != OUTCOME_UNVERIFIED
        ]:
            self._support.record(min(checked))
        if request.conversation_id or request.history:
            rewritten = answer.standalone_question not in ("", request.question)
            self._turns.add(1, _turn(outcome, (answer.continued, rewritten, bool(answer.memories))))


_metrics = lru_cache(1)(_AnswerMetrics)


def _turn(outcome: str, flags: Sequence[bool]) -> dict[str, str | bool]:
    return {"outcome": outcome, **dict(zip(_CONTINUITY, flags, strict=True))}


def _labels(kind: Any) -> list[str]:
    return [_label(kind, number) for number in kind.values() if number]


def _label(kind: Any, number: int) -> str:
    """OUTCOME_ABSTAINED is "abstained"."""
    values = kind.DESCRIPTOR.values_by_number
    # During an upgrade, a newer service may send a value that this one does not know.
    name: str = values.get(number, values[0]).name
    return name.removeprefix(values[0].name.removesuffix("UNSPECIFIED")).lower()
