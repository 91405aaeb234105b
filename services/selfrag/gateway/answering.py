"""Drives the loop: asks selection what comes next, does it, and streams the segments that are final."""

from collections.abc import AsyncGenerator, Sequence

from selfrag.algorithm import loop
from selfrag.algorithm.policy_overrides import resolve_policy
from selfrag.gateway.actions import perform
from selfrag.gateway.actions.recalling import initial_actions
from selfrag.gateway.actions.reviews import find_reviews
from selfrag.gateway.actions.state import RequestState, as_hit
from selfrag.gateway.peers import Peers
from selfrag.gateway.recording import CallRecord
from selfrag.gateway.responses import build_segment, finish_answer
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import (
    AnswerRequest,
    AnswerResponse,
    StreamAnswerResponse,
)
from selfrag.v1.generation_pb2 import DescribeRequest
from selfrag.v1.policy_pb2 import STRATEGY_INSTRUCT_RAG, Policy
from selfrag.v1.selection_pb2 import SelectRequest
from selfrag.v1.trace_pb2 import Action, TraceEntry


async def settle_policy(peers: Peers, request: AnswerRequest, default: Policy, record: CallRecord) -> Policy:
    """Fit the request's policy to the generator's profile, and note both in `record`."""
    generator = await peers.generation.Describe(DescribeRequest(scope=request.scope))
    # Multiple-choice and InstructRAG requests ignore the generator's profile.
    has_own_method = request.choices or request.strategy == STRATEGY_INSTRUCT_RAG
    policy = resolve_policy(
        request.policy,
        default,
        parallel=generator.parallel,
        small=generator.small and not has_own_method,
        drafts=generator.drafts and not has_own_method,
    )
    record.describe(policy=policy, model=generator.model, loop_version=loop.VERSION)
    return policy


async def run_loop(state: RequestState, record: CallRecord) -> AsyncGenerator[StreamAnswerResponse]:
    """Yield the segments and then the answer. Each is in `record` by then, for the caller to commit."""
    request, policy = state.request, state.policy
    answer = AnswerResponse(request_id=record.request_id, policy=policy)
    entries: list[TraceEntry] = []
    for action in initial_actions(state):
        entries += await _perform_and_record(state, record, [action])
    state.reviews = await find_reviews(state)
    if corrected := state.corrected_answer():
        record.erase_with(corrected.request_id)
        answer.reviewed.CopyFrom(corrected.later_review)
    if state.reviews:
        entries += await _perform_and_record(state, record, [Action(kind=trace.ACTION_KIND_REVIEW)])
    while True:
        selection = await state.peers.selection.Select(
            SelectRequest(
                scope=request.scope,
                policy=policy,
                closed=bool(request.choices),
                steps=state.steps,
                strategy=request.strategy,
            )
        )
        for decision in selection.decisions[len(state.decisions) :]:
            state.decisions.append(decision)
            entries.append(TraceEntry(decision=record.add(decision=decision).decision))
        released = [build_segment(release, state) for release in selection.released[len(answer.segments) :]]
        answer.segments.extend(released)
        if selection.HasField("verdict"):
            break
        for segment in released:
            yield StreamAnswerResponse(segment=segment)
        entries += await _perform_and_record(state, record, selection.actions)
    finish_answer(answer, selection, state)
    record.finish(answer=answer)
    for segment in released:
        yield StreamAnswerResponse(segment=segment)
    if request.explain:
        answer.trace.extend(entries)
    yield StreamAnswerResponse(answer=answer)


async def _perform_and_record(
    state: RequestState, record: CallRecord, actions: Sequence[Action]
) -> list[TraceEntry]:
    entries = []
    for step in await perform(state, actions):
        recorded = record.add(step=step).step
        if step.action.kind == trace.ACTION_KIND_GENERATE:
            # A candidate may repeat its sources' words, so erasing one of them must find it.
            # The search for a conflict keeps no words but those that it quotes.
            compared = step.action.candidate_kind == trace.CANDIDATE_KIND_CONFLICT
            read = [c.passage_id for c in step.citations] if compared else step.action.passage_ids
            sources = state.get_passages(step.candidate.passage_ids or dict.fromkeys(read))
            recorded.hits.extend(as_hit(passage) for passage in sources if passage.document_id)
        entries.append(TraceEntry(step=recorded))
    return entries
