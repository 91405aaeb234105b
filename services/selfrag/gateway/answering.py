"""The segment loop as I/O alone: ask selection what comes next, do it, and pass on what is final."""

from collections.abc import AsyncGenerator, Sequence

from selfrag.gateway.actions import perform
from selfrag.gateway.actions.desk import Desk, hit
from selfrag.gateway.actions.recalling import preamble
from selfrag.gateway.recording import Record
from selfrag.runtime.passages import punctuated
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import Abstention, AnswerResponse, Segment, StreamAnswerResponse
from selfrag.v1.selection_pb2 import Release, SelectRequest, SelectResponse
from selfrag.v1.trace_pb2 import Action, TraceEntry, Usage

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


async def answer_in_parts(desk: Desk, record: Record) -> AsyncGenerator[StreamAnswerResponse]:
    """Yield the segments and then the answer. Each is in `record` by then, for the caller to commit."""
    request, policy = desk.request, desk.policy
    answer = AnswerResponse(request_id=record.request_id, policy=policy)
    entries: list[TraceEntry] = []
    for action in preamble(desk):
        entries += await _take(desk, record, [action])
    decided = 0
    while True:
        selection = await desk.peers.selection.Select(
            SelectRequest(
                scope=request.scope,
                policy=policy,
                closed=bool(request.choices),
                steps=desk.steps,
                strategy=request.strategy,
            )
        )
        for decision in selection.decisions[decided:]:
            entries.append(TraceEntry(decision=record.add(decision=decision).decision))
        decided = len(selection.decisions)
        released = [_segment(release, desk) for release in selection.released[len(answer.segments) :]]
        for segment in released[:-1]:  # A fragment needs a full stop once a sentence follows it.
            segment.text = punctuated(segment.text)
        answer.segments.extend(released)
        if selection.HasField("verdict"):
            break
        for segment in released:
            yield StreamAnswerResponse(segment=segment)
        entries += await _take(desk, record, selection.actions)
    _conclude(answer, selection, desk)
    record.finish(answer=answer)
    for segment in released:
        yield StreamAnswerResponse(segment=segment)
    if request.explain:
        answer.trace.extend(entries)
    yield StreamAnswerResponse(answer=answer)


async def _take(desk: Desk, record: Record, actions: Sequence[Action]) -> list[TraceEntry]:
    entries = []
    for step in await perform(desk, actions):
        recorded = record.add(step=step).step
        if step.action.kind == trace.ACTION_KIND_GENERATE:
            # A candidate may repeat its sources' words, so erasing one of them must find it.
            recorded.hits.extend(hit(each) for each in desk.passages_of(step.action) if each.document_id)
        entries.append(TraceEntry(step=recorded))
    return entries


def _segment(release: Release, desk: Desk) -> Segment:
    written = desk.written[release.candidate_id]
    steps = [written, *desk.judgments(release.candidate_id)]
    borne_out = release.outcome != trace.OUTCOME_UNSUPPORTED
    return Segment(
        text=written.candidate.text,
        support=release.support,
        citations=[citation for step in steps for citation in step.citations if borne_out],
        outcome=release.outcome,
        claim=written.candidate.claim,
        reflections=[reflection for step in steps for reflection in step.reflections],
    )


def _conclude(answer: AnswerResponse, selection: SelectResponse, desk: Desk) -> None:
    verdict = selection.verdict
    answer.outcome, answer.retrieved, answer.continued = verdict.outcome, verdict.retrieved, verdict.continued
    answer.rationale.extend(_segment(release, desk) for release in verdict.rationale)
    resolved = (step.query for step in desk.steps if step.action.kind == trace.ACTION_KIND_RESOLVE)
    answer.standalone_question = next(resolved, "")
    read = {each for one in selection.released for each in desk.written[one.candidate_id].action.passage_ids}
    answer.memories.extend(
        each for step in desk.steps for each in step.memories if read & set(each.passage_ids)
    )
    answer.text = " ".join(segment.text for segment in answer.segments)
    answer.usage.CopyFrom(
        Usage(
            input_tokens=sum(step.usage.input_tokens for step in desk.steps),
            output_tokens=sum(step.usage.output_tokens for step in desk.steps),
        )
    )
    if verdict.outcome == trace.OUTCOME_ABSTAINED:
        answer.text, hint = _ABSTENTIONS[verdict.reason]
        nearest = [desk.passages[each] for each in verdict.nearest]
        answer.abstention.CopyFrom(Abstention(reason=verdict.reason, hint=hint, nearest=nearest))
