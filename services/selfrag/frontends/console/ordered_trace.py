"""A request's steps and decisions as lines for a page, in the order in which they were recorded."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from selfrag.algorithm.tokens import RELEVANT
from selfrag.frontends.console.terms import DECISIONS, plain_reason
from selfrag.record.describe import words_for
from selfrag.v1 import reflection_pb2 as reflections
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import Segment
from selfrag.v1.memory_pb2 import MemoryKind

_ACTIONS: dict[int, str] = {
    trace.ACTION_KIND_RESOLVE: "read the follow-up as",
    trace.ACTION_KIND_RECALL: "recall the conversation",
    trace.ACTION_KIND_CLASSIFY: "judge the form",
    trace.ACTION_KIND_RETRIEVE: "judge the need for documents",
    trace.ACTION_KIND_RELEVANCE: "judge relevance",
    trace.ACTION_KIND_GENERATE: "write",
    trace.ACTION_KIND_UTILITY: "judge the usefulness of",
    trace.ACTION_KIND_SUPPORT: "judge the support of",
    trace.ACTION_KIND_CONFIDENCE: "estimate the confidence of",
}
# Anything less would be printed as 0.00.
_MIN_SHOWN = 0.005


@dataclass(frozen=True)
class Line:
    label: str
    detail: str = ""
    children: Sequence["Line"] = ()


def trace_lines(entries: Iterable[trace.TraceEntry], labels: Mapping[str, str]) -> list[Line]:
    """Make one line of each entry. `labels` gives the passages' short names by their ids."""
    return [
        _step(entry.step, labels) if entry.HasField("step") else _decision(entry.decision, labels)
        for entry in entries
    ]


def claim_lines(segments: Iterable[Segment]) -> list[Line]:
    """Verify records its judgments with its sentences, and not as steps."""
    return [
        Line(f"claim {number}", f"“{segment.claim}”", list(map(_judgment, segment.reflections)))
        for number, segment in enumerate(segments, 1)
    ]


def _decision(decision: trace.Decision, labels: Mapping[str, str]) -> Line:
    verb = DECISIONS.get(decision.kind) or words_for(trace.DecisionKind, decision.kind)
    target = decision.candidate_id or labels.get(decision.passage_id, "")
    return Line(f"→ {verb} {target}".rstrip() + ":", plain_reason(decision.reason))


def _step(step: trace.Step, labels: Mapping[str, str]) -> Line:
    action, candidate = step.action, step.candidate
    verb = _ACTIONS.get(action.kind) or words_for(trace.ActionKind, action.kind)
    target, text = candidate.id or action.candidate_id, step.query or candidate.text
    if action.candidate_kind == trace.CANDIDATE_KIND_CONFLICT:
        verb, target = "look for a conflict between documents", candidate.id
    elif action.kind == trace.ACTION_KIND_GENERATE:
        target = candidate.id or "nothing"
    sources = [labels[key] for key in candidate.passage_ids or action.passage_ids if key in labels]
    notes = [
        words_for(trace.CandidateKind, action.candidate_kind),
        f"from {', '.join(sources)}" if sources and action.kind != trace.ACTION_KIND_RELEVANCE else "",
        f"part {action.part}" if action.part else "",
        f"after {action.after}" if action.after else "",
        "cut short" if candidate.cut_short else "",
    ]
    note = ", ".join(filter(None, notes))
    detail = [f"“{text}”" if text and not step.sentences else "", f"({note})" if note else ""]
    return Line(f"{verb} {target}".rstrip(), " ".join(filter(None, detail)), list(_results(step, labels)))


def _results(step: trace.Step, labels: Mapping[str, str]) -> Iterator[Line]:
    if step.candidate.claim not in ("", step.candidate.text):
        yield Line("claim", f"“{step.candidate.claim}”")
    yield from map(_judgment, step.reflections)
    yield from (Line(f"part {number}", f"“{part}”") for number, part in enumerate(step.parts, 1))
    yield from (Line(sentence.id, f"“{sentence.text}”") for sentence in step.sentences)
    for memory in step.memories:
        yield Line(words_for(MemoryKind, memory.kind), f"from request {memory.request_id}")
    for hit in step.sources:
        yield Line("abbreviation", f"spelt out from {hit.document_id}, version {hit.version}")
    for hit in step.hits:
        label = labels.get(hit.passage_id, "passage")
        if hit.reflections:
            yield from (
                Line(f"{label} {line.label}", line.detail) for line in map(_judgment, hit.reflections)
            )
        elif step.action.kind in (trace.ACTION_KIND_SEARCH, trace.ACTION_KIND_RECALL):
            yield Line(
                label, f"{hit.document_id}, version {hit.version}, characters {hit.start} to {hit.end}"
            )
    if step.HasField("confidence"):
        yield Line("confidence", f"{step.confidence:.2f} ({step.aggregator})")
        signals = [f"{name} {value:.2f}" for name, value in step.signals.items() if abs(value) >= _MIN_SHOWN]
        yield Line("from the signals", ", ".join(sorted(signals)) or "none")


def _judgment(reflection: reflections.Reflection) -> Line:
    shares = sorted(reflection.probabilities.items(), key=lambda pair: (-pair[1], pair[0]))
    shares = [(token, share) for token, share in shares if share >= _MIN_SHOWN]
    if reflection.group == reflections.GROUP_IS_REL:
        # The decision that follows compares this token's probability, however low it is.
        shares = [(RELEVANT, reflection.probabilities.get(RELEVANT, 0.0))]
    group = words_for(reflections.Group, reflection.group).title().replace(" ", "")
    source = words_for(reflections.Source, reflection.source)
    note = ", approximate" if reflection.approximate else ""
    return Line(group, "  ".join(f"{token} {share:.2f}" for token, share in shares) + f"  ({source}{note})")
