"""Builds the answer that a caller gets from the loop's releases and verdict."""

from collections.abc import Iterator

from selfrag.gateway.actions.state import RequestState
from selfrag.text.answers import join_segments
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import (
    GAP_KIND_ANSWER_CUT_SHORT,
    GAP_KIND_CONFLICT,
    GAP_KIND_LIST_CUT_SHORT,
    GAP_KIND_SENTENCE_LEFT_OUT,
    GAP_KIND_UNANSWERED_PART,
    Abstention,
    AnswerResponse,
    Gap,
    Segment,
)
from selfrag.v1.selection_pb2 import Release, SelectResponse
from selfrag.v1.trace_pb2 import Usage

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
    trace.ABSTENTION_REASON_REJECTED: (
        "A reviewer rejected the answer that I found to this question, and I have no other.",
        "Ask the owner of the documents.",
    ),
}
_CUT_SHORT = "The list is too long to give whole, and goes on in the source."
_LEFT_OUT = "Where something is left out, I could not back it up from the documents."
_TOO_LONG = "The answer reached its limit of length, so its end is left out."


def build_segment(release: Release, state: RequestState) -> Segment:
    written = state.written[release.candidate_id]
    steps = [written, *state.judgments(release.candidate_id)]
    supported = release.outcome != trace.OUTCOME_UNSUPPORTED
    kind = written.action.candidate_kind
    asserts = all(step.role in (trace.SENTENCE_ROLE_UNSPECIFIED, trace.SENTENCE_ROLE_CLAIM) for step in steps)
    return Segment(
        text=written.candidate.text,
        support=release.support,
        citations=state.citations(release.candidate_id) if supported else (),
        outcome=release.outcome,
        claim=written.candidate.claim,
        reflections=[reflection for step in steps for reflection in step.reflections],
        quoted=kind
        in (trace.CANDIDATE_KIND_QUOTE, trace.CANDIDATE_KIND_SOURCE, trace.CANDIDATE_KIND_CONFLICT),
        reply=kind == trace.CANDIDATE_KIND_REPLY,
        reviewed=written.action.kind == trace.ACTION_KIND_REVIEW,
        framing=not asserts or kind == trace.CANDIDATE_KIND_OMISSION,
        opening=written.candidate.opening if written.candidate.HasField("opening") else None,
    )


def _gaps(selection: SelectResponse, state: RequestState) -> Iterator[Gap]:
    released, asked = {release.candidate_id for release in selection.released}, [state.request.question]
    asked += [part for step in state.steps for part in step.parts]
    for step in state.steps:
        if step.candidate.cut_short and any(section.id in released for section in step.sentences):
            yield Gap(kind=GAP_KIND_LIST_CUT_SHORT, notice=_CUT_SHORT, question=asked[step.action.part])
        if step.sides:
            named = (f"{side.citation.document_id} ({side.date or 'no date given'})" for side in step.sides)
            notice = f"The documents disagree: {' and '.join(named)} say different things."
            citations = [side.citation for side in step.sides]
            yield Gap(kind=GAP_KIND_CONFLICT, notice=notice, question=asked[0], citations=citations)
    marks = (
        step.candidate for step in state.steps if step.action.candidate_kind == trace.CANDIDATE_KIND_OMISSION
    )
    for cut_short in sorted({mark.cut_short for mark in marks if mark.id in released}):
        kind = GAP_KIND_ANSWER_CUT_SHORT if cut_short else GAP_KIND_SENTENCE_LEFT_OUT
        yield Gap(kind=kind, notice=_TOO_LONG if cut_short else _LEFT_OUT, question=asked[0])
    for part in selection.verdict.unanswered:
        notice = f"I could not find an answer to this part: “{asked[part]}”"
        yield Gap(kind=GAP_KIND_UNANSWERED_PART, notice=notice, question=asked[part])


def finish_answer(answer: AnswerResponse, selection: SelectResponse, state: RequestState) -> None:
    verdict = selection.verdict
    answer.outcome, answer.retrieved, answer.continued = verdict.outcome, verdict.retrieved, verdict.continued
    answer.rationale.extend(build_segment(release, state) for release in verdict.rationale)
    resolved = (step.query for step in state.steps if step.action.kind == trace.ACTION_KIND_RESOLVE)
    answer.standalone_question = next(resolved, "")
    released = (state.written[release.candidate_id] for release in selection.released)
    read = {passage_id for step in released for passage_id in step.action.passage_ids}
    answer.memories.extend(
        memory for step in state.steps for memory in step.memories if read & set(memory.passage_ids)
    )
    answer.form = verdict.form
    if verdict.HasField("confidence"):
        answer.confidence = verdict.confidence
    answer.gaps.extend(_gaps(selection, state))
    answer.text = "\n\n".join([join_segments(answer.segments), *(gap.notice for gap in answer.gaps)])
    answer.usage.CopyFrom(
        Usage(
            input_tokens=sum(step.usage.input_tokens for step in state.steps),
            output_tokens=sum(step.usage.output_tokens for step in state.steps),
        )
    )
    if verdict.outcome == trace.OUTCOME_ABSTAINED:
        answer.text, hint = _ABSTENTIONS[verdict.reason]
        nearest = state.get_passages(verdict.nearest)
        answer.abstention.CopyFrom(Abstention(reason=verdict.reason, hint=hint, nearest=nearest))
