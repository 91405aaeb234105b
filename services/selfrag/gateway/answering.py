"""The segment loop as I/O alone: ask selection what comes next, do it, and pass on what is final."""

from collections.abc import AsyncGenerator, Iterator, Sequence

from selfrag.gateway.actions import perform
from selfrag.gateway.actions.desk import Desk, hit
from selfrag.gateway.actions.recalling import preamble
from selfrag.gateway.recording import Record
from selfrag.runtime.segments import joined
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import (
    GAP_KIND_ANSWER_CUT_SHORT,
    GAP_KIND_LIST_CUT_SHORT,
    GAP_KIND_SENTENCE_LEFT_OUT,
    GAP_KIND_UNANSWERED_PART,
    Abstention,
    AnswerResponse,
    Gap,
    Segment,
    StreamAnswerResponse,
)
from selfrag.v1.selection_pb2 import Release, SelectRequest, SelectResponse
from selfrag.v1.trace_pb2 import Action, TraceEntry, Usage

_REPHRASE = "The nearest passages may help, or try asking in other words."
# A search can miss, so none of these says that the documents hold no answer.
_ABSTENTIONS = {
    trace.ABSTENTION_REASON_NO_PASSAGES: (
        "There are no documents to answer this from.",
        "Ingest some, or check the collection, the filter and your groups.",
    ),
    trace.ABSTENTION_REASON_NOT_RELEVANT: ("I could not find a passage about this question.", _REPHRASE),
    trace.ABSTENTION_REASON_NOT_SUPPORTED: ("I could not find an answer that I can back up.", _REPHRASE),
    trace.ABSTENTION_REASON_NOT_USEFUL: ("I could not find an answer that I am confident of.", _REPHRASE),
}
_CUT_SHORT = "The list is too long to give whole, and goes on in the source."
_LEFT_OUT = "Where something is left out, I could not back it up from the documents."
_TOO_LONG = "The answer reached its limit of length, so its end is left out."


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
            sources = (desk.passages[name] for name in step.candidate.passage_ids or step.action.passage_ids)
            recorded.hits.extend(hit(passage) for passage in sources if passage.document_id)
        entries.append(TraceEntry(step=recorded))
    return entries


def _segment(release: Release, desk: Desk) -> Segment:
    written = desk.written[release.candidate_id]
    steps = [written, *desk.judgments(release.candidate_id)]
    borne_out = release.outcome != trace.OUTCOME_UNSUPPORTED
    kind = written.action.candidate_kind
    asserts = all(step.role in (trace.SENTENCE_ROLE_UNSPECIFIED, trace.SENTENCE_ROLE_CLAIM) for step in steps)
    return Segment(
        text=written.candidate.text,
        support=release.support,
        citations=[citation for step in steps for citation in step.citations if borne_out],
        outcome=release.outcome,
        claim=written.candidate.claim,
        reflections=[reflection for step in steps for reflection in step.reflections],
        quoted=kind in (trace.CANDIDATE_KIND_QUOTE, trace.CANDIDATE_KIND_SOURCE),
        reply=kind == trace.CANDIDATE_KIND_REPLY,
        framing=not asserts or kind == trace.CANDIDATE_KIND_OMISSION,
        opening=written.candidate.opening if written.candidate.HasField("opening") else None,
    )


def _gaps(selection: SelectResponse, desk: Desk) -> Iterator[Gap]:
    released, asked = {release.candidate_id for release in selection.released}, [desk.request.question]
    asked += [part for step in desk.steps for part in step.parts]
    for step in desk.steps:
        if step.candidate.cut_short and any(section.id in released for section in step.sentences):
            yield Gap(kind=GAP_KIND_LIST_CUT_SHORT, notice=_CUT_SHORT, question=asked[step.action.part])
    marks = (
        step.candidate for step in desk.steps if step.action.candidate_kind == trace.CANDIDATE_KIND_OMISSION
    )
    for cut_short in sorted({mark.cut_short for mark in marks if mark.id in released}):
        kind = GAP_KIND_ANSWER_CUT_SHORT if cut_short else GAP_KIND_SENTENCE_LEFT_OUT
        yield Gap(kind=kind, notice=_TOO_LONG if cut_short else _LEFT_OUT, question=asked[0])
    for part in selection.verdict.unanswered:
        notice = f"I could not find an answer to this part: “{asked[part]}”"
        yield Gap(kind=GAP_KIND_UNANSWERED_PART, notice=notice, question=asked[part])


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
    answer.form = verdict.form
    if verdict.HasField("confidence"):
        answer.confidence = verdict.confidence
    answer.gaps.extend(_gaps(selection, desk))
    answer.text = "\n\n".join([joined(answer.segments), *(gap.notice for gap in answer.gaps)])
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
