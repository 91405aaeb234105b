"""Decides a recorded request again: the same pure loop, fed the recorded steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.algorithm import loop
from selfrag.algorithm.codec import decode, encode
from selfrag.algorithm.policy import Policy, Strategy
from selfrag.algorithm.policy_overrides import resolve_policy
from selfrag.algorithm.steps import Step
from selfrag.audit.loop_v1 import loop as loop_v1
from selfrag.errors import PreconditionError
from selfrag.v1 import audit_pb2 as pb
from selfrag.v1 import policy_pb2
from selfrag.v1.events_pb2 import Event
from selfrag.v1.selection_pb2 import SelectResponse
from selfrag.v1.trace_pb2 import DECISION_KIND_REJECT, DECISION_KIND_RELEASE

_LOOPS = {1: loop_v1.select, loop.VERSION: loop.select}


@dataclass(frozen=True)
class _Asked:
    strategy: Strategy | None


def replay(events: Sequence[Event], policy: policy_pb2.Policy) -> pb.ReplayResponse:
    """Bodies are enough, so a request can be replayed even after its text was erased."""
    asked = events[0].request
    recorded = next(event.result.answer for event in events if event.HasField("result"))
    decisions = [event.decision for event in events if event.HasField("decision")]
    released = [each.candidate_id for each in decisions if each.kind == DECISION_KIND_RELEASE]

    if (select := _LOOPS.get(asked.loop_version or 1)) is None:
        raise PreconditionError(
            f"a newer selfrag decided the request {events[0].request_id}; replay it there"
        )
    # These follow the generator rather than the preset, so they stay as they were.
    parallel, small = not asked.policy.early_stopping, asked.policy.extractive
    effective = resolve_policy(
        policy, asked.policy, parallel=parallel, small=small, drafts=asked.policy.draft
    )
    selection = select(
        decode(Policy, effective),
        [decode(Step, event.step) for event in events if event.HasField("step")],
        multiple_choice=asked.closed,
        strategy=decode(_Asked, asked.answer).strategy,
    )
    again = encode(SelectResponse, selection)
    marks = [(release.candidate_id, release.outcome) for release in again.released]
    if again.actions:
        result = pb.REPLAY_RESULT_UNDECIDED
    elif marks != list(zip(released, (segment.outcome for segment in recorded.segments), strict=True)):
        result = pb.REPLAY_RESULT_CHANGED
    else:
        result = (
            pb.REPLAY_RESULT_IDENTICAL if list(again.decisions) == decisions else pb.REPLAY_RESULT_SAME_ANSWER
        )
    # A quote is judged whole, and released a section at a time.
    steps = (event.step for event in events)
    judged = {*released, *(s.candidate.id for s in steps if any(one.id in released for one in s.sentences))}
    return pb.ReplayResponse(
        request_id=events[0].request_id,
        result=result,
        recorded_outcome=recorded.outcome,
        outcome=again.verdict.outcome,
        missing=again.actions,
        rejections=[
            d for d in again.decisions if d.kind == DECISION_KIND_REJECT and d.candidate_id in judged
        ],
    )
