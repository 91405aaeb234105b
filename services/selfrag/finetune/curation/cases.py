"""Reads a request's events for what went wrong. It needs no text, so most requests' text is never fetched."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from selfrag.core.reflections import Reflection
from selfrag.core.scores import support_score
from selfrag.runtime.codec import decode
from selfrag.v1 import events_pb2 as events
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import RATING_UNHELPFUL, AnswerResponse
from selfrag.v1.policy_pb2 import STRATEGY_INSTRUCT_RAG, STRATEGY_PLAIN


@dataclass(frozen=True)
class Attempt:
    """A candidate, whether or not it was released."""

    step: trace.Step
    support: float | None
    before: tuple["Attempt", ...]

    def is_low(self, threshold: float) -> bool:
        """A missing IsSup is not a low one."""
        return self.support is not None and self.support < threshold


@dataclass(frozen=True)
class Case:
    opening: events.Event
    answer: AnswerResponse
    released: tuple[Attempt, ...]
    low: tuple[Attempt, ...]
    review: events.Review
    unhelpful: bool

    @property
    def approved(self) -> bool:
        return self.review.verdict == events.REVIEW_VERDICT_APPROVED

    @property
    def overruled(self) -> bool:
        return self.review.verdict in (events.REVIEW_VERDICT_CORRECTED, events.REVIEW_VERDICT_REJECTED)

    @property
    def sound(self) -> bool:
        """Whether the answer that was given can be taught as it is. A reviewer outranks the others."""
        if self.review.verdict:
            return self.approved and bool(self.released)
        doubted = self.unhelpful or any(each in self.low for each in self.released)
        return self.answer.outcome == trace.OUTCOME_SUPPORTED and not doubted

    @property
    def flagged(self) -> bool:
        return bool(self.low or self.review.verdict or self.unhelpful)


def read_case(recorded: Sequence[events.Event], low_support: float) -> Case | None:
    """Return None for a request that the training layout cannot hold, or that must not be learnt from."""
    opening, asked = recorded[0], recorded[0].request
    answer = next((event.result.answer for event in recorded if event.result.HasField("answer")), None)
    follow_up = asked.answer.history or asked.answer.conversation_id
    unfit = asked.closed or follow_up or asked.answer.strategy in (STRATEGY_PLAIN, STRATEGY_INSTRUCT_RAG)
    if answer is None or unfit or opening.scope.purpose:
        return None
    attempts = read_attempts(event.step for event in recorded if event.HasField("step"))
    released = read_released(attempts, (event.decision for event in recorded))
    review = next((event.review for event in reversed(recorded) if event.HasField("review")), events.Review())
    rating = next((event.feedback.rating for event in reversed(recorded) if event.feedback.rating), 0)
    cleared = released if review.verdict == events.REVIEW_VERDICT_APPROVED else ()
    low = tuple(each for each in attempts.values() if each.is_low(low_support) and each not in cleared)
    return Case(opening, answer, released, low, review, unhelpful=rating == RATING_UNHELPFUL)


def read_attempts(recorded: Iterable[trace.Step]) -> dict[str, Attempt]:
    steps, attempts = list(recorded), dict[str, Attempt]()
    for step in steps:
        if name := step.candidate.id:
            about = [
                s
                for s in steps
                if s.action.kind == trace.ACTION_KIND_SUPPORT and s.action.candidate_id == name
            ]
            judged = [decode(Reflection, each) for one in (step, *about) for each in one.reflections]
            parent = attempts.get(step.action.after)
            before = (*parent.before, parent) if parent else ()
            attempts[name] = Attempt(step, support_score(judged) if step.hits else None, before)
    return attempts


def read_released(attempts: dict[str, Attempt], decisions: Iterable[trace.Decision]) -> tuple[Attempt, ...]:
    """What the generator wrote of the answer, without the sentence that was added as context."""
    released = (attempts[each.candidate_id] for each in decisions if each.kind == trace.DECISION_KIND_RELEASE)
    return tuple(each for each in released if each.step.action.candidate_kind != trace.CANDIDATE_KIND_CONTEXT)
