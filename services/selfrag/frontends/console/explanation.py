"""A few plain sentences on why a question was answered or refused, derived from its recorded decisions."""

from collections.abc import Iterator, Sequence

from selfrag.frontends.console.passages import found_passages
from selfrag.frontends.console.terms import DECISIONS, plain_reason
from selfrag.record.describe import words_for
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import AnswerResponse

_QUOTED = "The answer quotes the documents word for word."
_WRITTEN = "The model wrote the answer from the passages."
_ORIGINS: dict[int, str] = {
    trace.CANDIDATE_KIND_QUOTE: _QUOTED,
    trace.CANDIDATE_KIND_PASSAGE: _WRITTEN,
    trace.CANDIDATE_KIND_JOINT: _WRITTEN,
    trace.CANDIDATE_KIND_REVISION: _WRITTEN,
    trace.CANDIDATE_KIND_DRAFT: _WRITTEN,
    trace.CANDIDATE_KIND_REPAIR: _WRITTEN,
    trace.CANDIDATE_KIND_CONCLUSION: _WRITTEN,
    trace.CANDIDATE_KIND_PLAIN: _WRITTEN,
    trace.CANDIDATE_KIND_VERDICT: "The yes or no was judged against the passages.",
    trace.CANDIDATE_KIND_SOURCE: "A sentence that failed its check was replaced by the source's own words.",
    trace.CANDIDATE_KIND_OMISSION: "A sentence that failed its check was left out.",
    trace.CANDIDATE_KIND_NO_RETRIEVAL: "The model wrote from its own knowledge.",
    trace.CANDIDATE_KIND_STATEMENT: "The model wrote from what the user had said earlier.",
    trace.CANDIDATE_KIND_REPLY: "It got a fixed reply.",
}
_CHECKS: dict[int, str] = {
    trace.OUTCOME_SUPPORTED: "A check found that the passages support it.",
    trace.OUTCOME_PARTIALLY_SUPPORTED: "A check found that the passages support it only in part.",
    trace.OUTCOME_UNSUPPORTED: "A check did not find support for all of it, but the policy let it through.",
    trace.OUTCOME_UNVERIFIED: "Some or all of it was not checked against documents.",
}
# No critic judges the support of these.
_UNJUDGED = {trace.CANDIDATE_KIND_QUOTE, trace.CANDIDATE_KIND_REPLY}


def explain(entries: Sequence[trace.TraceEntry], answer: AnswerResponse) -> list[str]:
    steps = [entry.step for entry in entries if entry.HasField("step")]
    decisions = [entry.decision for entry in entries if entry.HasField("decision")]
    return [*_evidence(steps, decisions), *_turns(decisions), *_ending(steps, decisions, answer)]


def _evidence(steps: Sequence[trace.Step], decisions: Sequence[trace.Decision]) -> Iterator[str]:
    for step in steps:
        if step.action.kind == trace.ACTION_KIND_RESOLVE and step.query:
            yield f"In its conversation, the question was taken to mean “{step.query}”."
    # The first search runs before the loop decides whether it needs one, so the decisions are what count.
    if _of_kind(decisions, trace.DECISION_KIND_RETRIEVE):
        passages = found_passages(steps, decisions)
        yield f"The documents were searched, which found {_counted(len(passages), 'passage')}."
        if scores := [passage.relevance for passage in passages if passage.relevance is not None]:
            aside = sum(passage.set_aside for passage in passages)
            rest = f", and {_counted(aside, 'passage')} fell short of the policy's minimum" if aside else ""
            yield f"The best was judged {max(scores):.0%} likely to be relevant{rest}."
    elif _of_kind(decisions, trace.DECISION_KIND_CONTINUE):
        yield "The passages of the previous answer were used again."
    elif skipped := _of_kind(decisions, trace.DECISION_KIND_NO_RETRIEVAL):
        yield f"No documents were used, because {plain_reason(skipped[0].reason)}."


def _turns(decisions: Sequence[trace.Decision]) -> Iterator[str]:
    if rejected := _of_kind(decisions, trace.DECISION_KIND_REJECT):
        reason = plain_reason(rejected[-1].reason)
        if len(rejected) == 1:
            yield f"One attempt at an answer was turned down, because {reason}."
        else:
            yield f"{len(rejected)} attempts at an answer were turned down, the last because {reason}."
    if _of_kind(decisions, trace.DECISION_KIND_CONFLICT):
        yield "Two documents answer the question differently, and the answer says so."
    # A decision that has no wording here still shaped the answer, so it gives its own reason.
    for decision in decisions:
        if decision.kind not in DECISIONS and decision.reason:
            reason = plain_reason(decision.reason).removesuffix(".")
            yield f"{reason[0].upper()}{reason[1:]}."


def _ending(
    steps: Sequence[trace.Step], decisions: Sequence[trace.Decision], answer: AnswerResponse
) -> Iterator[str]:
    if abstained := _of_kind(decisions, trace.DECISION_KIND_ABSTAIN):
        yield f"No answer was given, because {plain_reason(abstained[-1].reason)}."
        return
    kinds = {
        candidate.id: step.action.candidate_kind
        for step in steps
        for candidate in (step.candidate, *step.sentences)
        if candidate.id
    }
    releases = _of_kind(decisions, trace.DECISION_KIND_RELEASE)
    released = [kind for decision in releases if (kind := kinds.get(decision.candidate_id, 0)) in _ORIGINS]
    yield from dict.fromkeys(_ORIGINS[kind] for kind in released)
    if releases and not released:
        yield f"The answer was given because {plain_reason(releases[0].reason)}."
    if answer.outcome and set(released) - _UNJUDGED:
        yield _CHECKS.get(answer.outcome, f"Its outcome is “{words_for(trace.Outcome, answer.outcome)}”.")
    if answer.HasField("confidence"):
        yield f"The chance that it is right and complete was estimated at {answer.confidence:.0%}."


def _of_kind(decisions: Sequence[trace.Decision], kind: int) -> list[trace.Decision]:
    return [decision for decision in decisions if decision.kind == kind]


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"
