"""Arranges a request's trace as a tree of decisions, for a terminal or a page."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from selfrag.record.describe import words_for
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.memory_pb2 import MemoryKind, Recalled
from selfrag.v1.reflection_pb2 import Reflection, Source

_GROUPS = ("", "Retrieve", "IsRel", "IsSup", "IsUse", "IsOpen", "IsConsistent", "Form")
# These concern the whole answer, even when they name a candidate.
_TOP_LEVEL = (trace.DECISION_KIND_VOTE, trace.DECISION_KIND_RELEASE, trace.DECISION_KIND_FINISH)
# Anything less would be printed as 0.00.
_MIN_SHOWN = 0.005


@dataclass(eq=False)
class Node:
    label: str
    detail: str = ""
    children: list["Node"] = field(default_factory=list)


def explain(entries: Iterable[trace.TraceEntry]) -> list[Node]:
    tree = _Tree()
    for entry in entries:
        if entry.HasField("step"):
            tree.add_step(entry.step)
        else:
            tree.add_decision(entry.decision)
    return tree.roots


class _Tree:
    def __init__(self) -> None:
        self.roots: list[Node] = []
        self._nodes: dict[str, Node] = {}
        self._numbers: dict[str, str] = {}
        self._declined: list[Node] = []
        self._found: set[tuple[int, str]] = set()
        """The passages listed for each part of the question. Each part judges them anew."""

    def add_step(self, step: trace.Step) -> None:
        action, judgments = step.action, list(map(_judgment, step.reflections))
        match action.kind:
            case trace.ACTION_KIND_SEARCH:
                self.roots.append(self._search(step))
            case trace.ACTION_KIND_RESOLVE:
                self.roots.append(Node("follow-up", f"“{step.query}”"))
            case trace.ACTION_KIND_RECALL:
                recalled = [*map(self._hit, step.hits), *map(self._memory, step.memories)]
                self._found |= {(0, passage_id) for passage_id in self._numbers}
                self.roots.append(Node("recall", "" if recalled else "nothing", recalled))
            case trace.ACTION_KIND_REVIEW:
                self.roots.append(_reviews(step))
            case trace.ACTION_KIND_CLASSIFY:
                parts = [Node(f"part {number}", f"“{part}”") for number, part in enumerate(step.parts, 1)]
                target = f"part {action.part}" if action.part else "the question"
                self.roots.append(Node("classify", target, judgments + parts))
            case trace.ACTION_KIND_RELEVANCE:
                for hit in step.hits:
                    self._nodes[hit.passage_id].children += map(_judgment, hit.reflections)
            case trace.ACTION_KIND_GENERATE:
                self.roots.append(self._candidate(step, judgments))
            case trace.ACTION_KIND_UTILITY | trace.ACTION_KIND_SUPPORT:
                self._nodes[action.candidate_id].children += judgments
            case trace.ACTION_KIND_CONFIDENCE:
                self._nodes[action.candidate_id].children.append(_confidence(step))
            case _:
                self.roots += judgments

    def add_decision(self, decision: trace.Decision) -> None:
        label = words_for(trace.DecisionKind, decision.kind)
        parent = self._nodes.get(decision.candidate_id or decision.passage_id)
        if decision.kind in _TOP_LEVEL:
            label, parent = f"{label} {decision.candidate_id}", None
        elif decision.kind == trace.DECISION_KIND_REJECT and parent is None and self._declined:
            parent = self._declined.pop(0)
        (parent.children if parent else self.roots).append(Node(f"→ {label}:", decision.reason))

    def _search(self, step: trace.Step) -> Node:
        action = step.action
        new = [hit for hit in step.hits if (action.part, hit.passage_id) not in self._found]
        self._found |= {(action.part, hit.passage_id) for hit in new}
        defining = [Node("abbreviation", f"spelt out from {_location(hit)}") for hit in step.sources]
        detail = f"“{step.query}”" + (f" (part {action.part})" if action.part else "")
        return Node(
            f"hop {action.hop}" if action.hop else "search", detail, [*defining, *map(self._hit, new)]
        )

    def _hit(self, hit: trace.Hit) -> Node:
        return self._passage(hit.passage_id, _location(hit))

    def _passage(self, passage_id: str, detail: str = "") -> Node:
        number = self._numbers.setdefault(passage_id, f"p{len(self._numbers) + 1}")
        self._nodes[passage_id] = Node(number, detail)
        return self._nodes[passage_id]

    def _memory(self, memory: Recalled) -> Node:
        new = [
            self._passage(passage_id) for passage_id in memory.passage_ids if passage_id not in self._nodes
        ]
        return Node(words_for(MemoryKind, memory.kind), f"from request {memory.request_id}", new)

    def _candidate(self, step: trace.Step, judgments: list[Node]) -> Node:
        action, candidate = step.action, step.candidate
        # A list or a section may run on into passages that no search found.
        surroundings = [
            self._passage(hit.passage_id, f"{_location(hit)} (beside what was found)")
            for hit in step.hits
            if hit.passage_id not in self._numbers
        ]
        origin = self._origin(action, candidate)
        if not candidate.id and action.candidate_kind == trace.CANDIDATE_KIND_CONFLICT:
            return Node("look for a conflict", "between documents", judgments)
        if not candidate.id:
            self._declined.append(Node("no candidate", f"({origin})", judgments))
            return self._declined[-1]
        claim = [Node("claim", f"“{candidate.claim}”")] if candidate.claim not in ("", candidate.text) else []
        pieces = [Node(sentence.id, f"“{sentence.text}”") for sentence in step.sentences]
        in_sections = pieces and action.candidate_kind == trace.CANDIDATE_KIND_QUOTE
        detail = f"({origin})" if in_sections else f"“{candidate.text}” ({origin})"
        node = Node(candidate.id, detail, surroundings + claim + judgments + pieces)
        self._nodes |= {added.label: added for added in (node, *pieces)}
        return node

    def _origin(self, action: trace.Action, candidate: trace.Candidate) -> str:
        numbers = (self._numbers[passage_id] for passage_id in candidate.passage_ids or action.passage_ids)
        notes = [
            " ".join([words_for(trace.CandidateKind, action.candidate_kind), *numbers]),
            f"form {words_for(trace.Form, action.form)}" if action.form else "",
            f"part {action.part}" if action.part else "",
            f"after {action.after}" if action.after else "",
            "cut short" if candidate.cut_short else "",
        ]
        return ", ".join(filter(None, notes))


def _location(hit: trace.Hit) -> str:
    return f"{hit.document_id} v{hit.version}, {hit.start} to {hit.end}"


def _reviews(step: trace.Step) -> Node:
    children = [
        Node(review.verdict, f"request {review.request_id} (same question {review.match:.2f})")
        for review in step.reviews
    ]
    if step.candidate.id:
        children.append(Node(step.candidate.id, f"“{step.candidate.text}” (correction)"))
    return Node("reviews", "of earlier answers", children)


def _confidence(step: trace.Step) -> Node:
    signals = ", ".join(
        f"{name} {value:.2f}" for name, value in sorted(step.signals.items()) if abs(value) >= _MIN_SHOWN
    )
    children = [Node("signals", signals)] if signals else []
    return Node("confidence", f"{step.confidence:.2f}  ({step.aggregator})", children)


def _judgment(reflection: Reflection) -> Node:
    likely = sorted(reflection.probabilities.items(), key=lambda pair: (-pair[1], pair[0]))
    shares = "  ".join(f"{token} {share:.2f}" for token, share in likely if share >= _MIN_SHOWN)
    source = words_for(Source, reflection.source)
    note = ", approximate" if reflection.approximate else ""
    return Node(_GROUPS[reflection.group], f"{shares}  ({source}{note})")
