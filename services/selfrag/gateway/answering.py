"""The segment loop as I/O alone: ask selection what comes next, do it, and pass on what is final."""

from collections.abc import AsyncGenerator

from selfrag.gateway.actions import Actions, hit
from selfrag.gateway.peers import Peers
from selfrag.gateway.recording import Record
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import Abstention, AnswerRequest, AnswerResponse, Segment, StreamAnswerResponse
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.selection_pb2 import Release, SelectRequest, Verdict
from selfrag.v1.trace_pb2 import TraceEntry, Usage

_REPHRASE = "Try rephrasing it with the words that the documents would use."
_ABSTENTIONS = {
    trace.ABSTENTION_REASON_NO_PASSAGES: (
        "There are no documents to answer this from.",
        "Ingest some, or check the collection, the filter and your groups.",
    ),
    trace.ABSTENTION_REASON_NOT_RELEVANT: (
        "I found nothing in the documents about this question.",
        _REPHRASE,
    ),
    trace.ABSTENTION_REASON_NOT_SUPPORTED: ("I found no answer that the documents support.", _REPHRASE),
    trace.ABSTENTION_REASON_NOT_USEFUL: ("I found no answer to this question.", _REPHRASE),
}


async def answer_in_parts(
    peers: Peers, record: Record, request: AnswerRequest, policy: Policy
) -> AsyncGenerator[StreamAnswerResponse]:
    """Yield the segments and then the answer. Each is in `record` by then, for the caller to commit."""
    actions = Actions(peers, request, policy)
    answer = AnswerResponse(request_id=record.request_id, policy=policy)
    entries: list[TraceEntry] = []
    decided = 0
    while True:
        selection = await peers.selection.Select(
            SelectRequest(
                scope=request.scope,
                policy=policy,
                closed=bool(request.choices),
                steps=actions.steps,
                strategy=request.strategy,
            )
        )
        for decision in selection.decisions[decided:]:
            entries.append(TraceEntry(decision=record.add(decision=decision).decision))
        decided = len(selection.decisions)
        released = [_segment(release, actions) for release in selection.released[len(answer.segments) :]]
        answer.segments.extend(released)
        if selection.HasField("verdict"):
            break
        for segment in released:
            yield StreamAnswerResponse(segment=segment)
        for step in await actions.perform(selection.actions):
            recorded = record.add(step=step).step
            if step.action.kind == trace.ACTION_KIND_GENERATE:
                # A candidate may repeat its sources' words, so erasing one of them must find it.
                recorded.hits.extend(hit(actions.passages[each]) for each in step.action.passage_ids)
            entries.append(TraceEntry(step=recorded))
    _conclude(answer, selection.verdict, actions)
    record.finish(answer=answer)
    for segment in released:
        yield StreamAnswerResponse(segment=segment)
    if request.explain:
        answer.trace.extend(entries)
    yield StreamAnswerResponse(answer=answer)


def _segment(release: Release, actions: Actions) -> Segment:
    written = actions.written[release.candidate_id]
    steps = [written, *actions.judgments(release.candidate_id)]
    return Segment(
        text=written.candidate.text,
        support=release.support,
        citations=[citation for step in steps for citation in step.citations],
        outcome=release.outcome,
        claim=written.candidate.claim,
        reflections=[reflection for step in steps for reflection in step.reflections],
    )


def _conclude(answer: AnswerResponse, verdict: Verdict, actions: Actions) -> None:
    answer.outcome, answer.retrieved = verdict.outcome, verdict.retrieved
    answer.text = " ".join(segment.text for segment in answer.segments)
    answer.usage.CopyFrom(
        Usage(
            input_tokens=sum(step.usage.input_tokens for step in actions.steps),
            output_tokens=sum(step.usage.output_tokens for step in actions.steps),
        )
    )
    if verdict.outcome == trace.OUTCOME_ABSTAINED:
        answer.text, hint = _ABSTENTIONS[verdict.reason]
        nearest = [actions.passages[each] for each in verdict.nearest]
        answer.abstention.CopyFrom(Abstention(reason=verdict.reason, hint=hint, nearest=nearest))
