"""The metrics about answers. They come from recorded events, so they agree with the audit log."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from opentelemetry.trace import get_current_span

from selfrag.runtime.telemetry.meters import Meters
from selfrag.v1.events_pb2 import Event, Result
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED, OUTCOME_UNVERIFIED, AbstentionReason, ActionKind, Outcome

_CONTINUITY = ("continued", "rewritten", "recalled")


class AnswerCounter:
    def __init__(self, meters: Meters) -> None:
        self._meters = meters

    def start(self) -> None:
        """Report zeros, since a rate misses the count with which a series begins."""
        for reason in _labels(AbstentionReason):
            self._meters.abstentions.add(0, {"reason": reason})
        for outcome in _labels(Outcome):
            for retrieved in (False, True):
                self._meters.answers.add(0, {"outcome": outcome, "retrieved": retrieved})
            for flags in product((False, True), repeat=len(_CONTINUITY)):
                self._meters.turns.add(0, _turn(outcome, flags))

    def count(self, opening: Event, committed: Sequence[Event]) -> None:
        get_current_span().set_attribute("selfrag.request_id", opening.request_id)
        if opening.request.method != "Answer" or opening.scope.purpose:
            return
        for event in committed:
            if event.HasField("step"):
                stage = _label(ActionKind, event.step.action.kind)
                self._meters.stages.record(event.step.seconds, {"stage": stage})
        # A result with a failure after it never reached the caller.
        if committed[-1].result.HasField("answer"):
            self._count_answer(opening.request.answer, committed[-1].result)

    def _count_answer(self, request: AnswerRequest, result: Result) -> None:
        meters, answer = self._meters, result.answer
        outcome = _label(Outcome, answer.outcome)
        get_current_span().set_attribute("selfrag.outcome", outcome)
        meters.answers.add(1, {"outcome": outcome, "retrieved": answer.retrieved})
        meters.answer_seconds.record(result.seconds)
        if answer.outcome == OUTCOME_ABSTAINED:
            meters.abstentions.add(1, {"reason": _label(AbstentionReason, answer.abstention.reason)})
        if checked := [each.support for each in answer.segments if each.outcome != OUTCOME_UNVERIFIED]:
            meters.support.record(min(checked))
        if request.conversation_id or request.history:
            rewritten = answer.standalone_question not in ("", request.question)
            meters.turns.add(1, _turn(outcome, (answer.continued, rewritten, bool(answer.memories))))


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
