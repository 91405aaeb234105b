"""The passages that a request found. The record holds their places, and the documents hold their text."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.algorithm.tokens import RELEVANT
from selfrag.v1 import trace_pb2 as trace


@dataclass
class FoundPassage:
    label: str
    hit: trace.Hit
    relevance: float | None = None
    """The highest that it was given, since each part of a question judges it anew."""
    set_aside: bool = False


def found_passages(steps: Sequence[trace.Step], decisions: Sequence[trace.Decision]) -> list[FoundPassage]:
    """List each passage once, in the order in which it was first found."""
    passages: dict[str, FoundPassage] = {}
    for hit in (hit for step in steps for hit in step.hits):
        if hit.passage_id and hit.version:
            passages.setdefault(hit.passage_id, FoundPassage(f"p{len(passages) + 1}", hit))
        if (passage := passages.get(hit.passage_id)) and hit.reflections:
            scores = (reflection.probabilities.get(RELEVANT, 0.0) for reflection in hit.reflections)
            passage.relevance = max(passage.relevance or 0.0, *scores)
    for passage_id, passage in passages.items():
        kinds = {decision.kind for decision in decisions if decision.passage_id == passage_id}
        passage.set_aside = kinds == {trace.DECISION_KIND_IRRELEVANT}
    return list(passages.values())
