"""Arranges a request's trace as a tree of decisions, for a terminal or a page."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.memory_pb2 import MemoryKind, Recalled
from selfrag.v1.reflection_pb2 import Reflection, Source

_GROUPS = ("", "Retrieve", "IsRel", "IsSup", "IsUse", "IsOpen", "IsConsistent")
# These concern the whole answer, even when they name a candidate.
_TOP_LEVEL = (trace.DECISION_KIND_VOTE, trace.DECISION_KIND_RELEASE, trace.DECISION_KIND_FINISH)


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

    def add_step(self, step: trace.Step) -> None:
        action, judgments = step.action, list(map(_judgment, step.reflections))
        if action.kind == trace.ACTION_KIND_SEARCH:
            hits = [self._hit(hit) for hit in step.hits if hit.passage_id not in self._nodes]
            label = f"hop {action.hop}" if action.hop else "search"
            self.roots.append(Node(label, f"“{step.query}”", hits))
        elif action.kind == trace.ACTION_KIND_RESOLVE:
            self.roots.append(Node("follow-up", f"“{step.query}”"))
        elif action.kind == trace.ACTION_KIND_RECALL:
            recalled = [*map(self._hit, step.hits), *map(self._memory, step.memories)]
            self.roots.append(Node("recall", "" if recalled else "nothing", recalled))
        elif action.kind == trace.ACTION_KIND_RELEVANCE:
            for hit in step.hits:
                self._nodes[hit.passage_id].children += map(_judgment, hit.reflections)
        elif action.kind == trace.ACTION_KIND_GENERATE:
            self.roots.append(self._candidate(step, judgments))
        elif action.kind in (trace.ACTION_KIND_UTILITY, trace.ACTION_KIND_SUPPORT):
            self._nodes[action.candidate_id].children += judgments
        else:
            self.roots += judgments

    def add_decision(self, decision: trace.Decision) -> None:
        label = (
            trace.DecisionKind.Name(decision.kind).removeprefix("DECISION_KIND_").replace("_", " ").lower()
        )
        parent = self._nodes.get(decision.candidate_id or decision.passage_id)
        if decision.kind in _TOP_LEVEL:
            label, parent = f"{label} {decision.candidate_id}", None
        elif decision.kind == trace.DECISION_KIND_REJECT and parent is None and self._declined:
            parent = self._declined.pop(0)
        (parent.children if parent else self.roots).append(Node(f"→ {label}:", decision.reason))

    def _hit(self, hit: trace.Hit) -> Node:
        self._numbers[hit.passage_id] = label = f"p{len(self._numbers) + 1}"
        self._nodes[hit.passage_id] = Node(
            label, f"{hit.document_id} v{hit.version}, {hit.start} to {hit.end}"
        )
        return self._nodes[hit.passage_id]

    def _memory(self, memory: Recalled) -> Node:
        new = [each for each in memory.passage_ids if each not in self._nodes]
        for each in new:
            self._numbers[each] = f"p{len(self._numbers) + 1}"
            self._nodes[each] = Node(self._numbers[each])
        kind = MemoryKind.Name(memory.kind).removeprefix("MEMORY_KIND_").lower()
        return Node(kind, f"from request {memory.request_id}", [self._nodes[each] for each in new])

    def _candidate(self, step: trace.Step, judgments: list[Node]) -> Node:
        action, candidate = step.action, step.candidate
        kind = (
            trace.CandidateKind.Name(action.candidate_kind).removeprefix("CANDIDATE_KIND_").replace("_", " ")
        )
        origin = " ".join([kind.lower(), *(self._numbers[each] for each in action.passage_ids)])
        origin += f", after {action.after}" if action.after else ""
        if not candidate.id:
            self._declined.append(Node("no candidate", f"({origin})", judgments))
            return self._declined[-1]
        claim = [Node("claim", f"“{candidate.claim}”")] if candidate.claim not in ("", candidate.text) else []
        self._nodes[candidate.id] = Node(candidate.id, f"“{candidate.text}” ({origin})", claim + judgments)
        for sentence in step.sentences:
            self._nodes[sentence.id] = Node(sentence.id, f"“{sentence.text}”")
            self._nodes[candidate.id].children.append(self._nodes[sentence.id])
        return self._nodes[candidate.id]


def _judgment(reflection: Reflection) -> Node:
    likely = sorted(reflection.probabilities.items(), key=lambda pair: (-pair[1], pair[0]))
    shares = "  ".join(f"{token} {probability:.2f}" for token, probability in likely if probability)
    source = Source.Name(reflection.source).removeprefix("SOURCE_").lower()
    return Node(_GROUPS[reflection.group], f"{shares}  ({source}{', approximate' * reflection.approximate})")
