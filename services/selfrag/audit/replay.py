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
class _RecordedStrategy:
    strategy: Strategy | None


def replay(events: Sequence[Event], policy: policy_pb2.Policy) -> pb.ReplayResponse:
    """Bodies are enough, so a request can be replayed even after its text was erased."""
    request = events[0].request
    recorded = next(event.result.answer for event in events if event.HasField("result"))
    decisions = [event.decision for event in events if event.HasField("decision")]
    released = [decision.candidate_id for decision in decisions if decision.kind == DECISION_KIND_RELEASE]

    if (select := _LOOPS.get(request.loop_version or 1)) is None:
        raise PreconditionError(
            f"a newer selfrag decided the request {events[0].request_id}; replay it there"
        )
    # These depend on the generator and not on the preset, so they keep their recorded values.
    parallel, small = not request.policy.early_stopping, request.policy.extractive
    effective = resolve_policy(
        policy, request.policy, parallel=parallel, small=small, drafts=request.policy.draft
    )
    selection = select(
        decode(Policy, effective),
        [decode(Step, event.step) for event in events if event.HasField("step")],
        multiple_choice=request.closed,
        strategy=decode(_RecordedStrategy, request.answer).strategy,
    )
    replayed = encode(SelectResponse, selection)
    releases = [(release.candidate_id, release.outcome) for release in replayed.released]
    if replayed.actions:
        result = pb.REPLAY_RESULT_UNDECIDED
    elif releases != list(zip(released, (segment.outcome for segment in recorded.segments), strict=True)):
        result = pb.REPLAY_RESULT_CHANGED
    elif list(replayed.decisions) == decisions:
        result = pb.REPLAY_RESULT_IDENTICAL
    else:
        result = pb.REPLAY_RESULT_SAME_ANSWER
    # A quote is judged whole, and released a section at a time.
    steps = (event.step for event in events)
    quotes = (step for step in steps if any(section.id in released for section in step.sentences))
    judged = {*released, *(step.candidate.id for step in quotes)}
    return pb.ReplayResponse(
        request_id=events[0].request_id,
        result=result,
        recorded_outcome=recorded.outcome,
        outcome=replayed.verdict.outcome,
        missing=replayed.actions,
        rejections=[
            decision
            for decision in replayed.decisions
            if decision.kind == DECISION_KIND_REJECT and decision.candidate_id in judged
        ],
    )
