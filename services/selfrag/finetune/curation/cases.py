"""Reads a request's events for what went wrong. It needs no text, so most requests' text is never fetched."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from selfrag.algorithm.codec import decode
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import support_score
from selfrag.text.answers import is_reply
from selfrag.v1 import events_pb2 as events
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import RATING_UNHELPFUL, AnswerResponse
from selfrag.v1.policy_pb2 import STRATEGY_INSTRUCT_RAG, STRATEGY_PLAIN

# The platform put these into an answer, so they say nothing of how the generator should write.
_ADDED = (
    trace.CANDIDATE_KIND_REPLY,
    trace.CANDIDATE_KIND_CONTEXT,
    trace.CANDIDATE_KIND_SOURCE,
    trace.CANDIDATE_KIND_OMISSION,
)


@dataclass(frozen=True)
class Attempt:
    """A candidate or a section of a quote, whether or not it was released."""

    step: trace.Step
    support: float | None
    before: tuple["Attempt", ...]

    @property
    def quoted(self) -> bool:
        return self.step.action.candidate_kind == trace.CANDIDATE_KIND_QUOTE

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
    consulted: tuple[trace.Hit, ...]
    """The passages that spelt out the question's abbreviations, whose words a claim may repeat."""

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
        doubted = self.unhelpful or any(attempt in self.low for attempt in self.released)
        return is_sure(self.answer) and not doubted

    @property
    def flagged(self) -> bool:
        return bool(self.low or self.review.verdict or self.unhelpful)


def is_sure(answer: AnswerResponse) -> bool:
    """Support is not enough, since a quote has it even where it answers another question."""
    confident = not answer.HasField("confidence") or answer.confidence >= answer.policy.sure_confidence
    return answer.outcome == trace.OUTCOME_SUPPORTED and confident and not answer.gaps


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
    # A correction shows that a question was taken for a greeting. Otherwise a reply teaches nothing.
    if is_reply(answer) and review.verdict != events.REVIEW_VERDICT_CORRECTED:
        return None
    rating = next((event.feedback.rating for event in reversed(recorded) if event.feedback.rating), 0)
    cleared = released if review.verdict == events.REVIEW_VERDICT_APPROVED else ()
    low = tuple(
        attempt for attempt in attempts.values() if attempt.is_low(low_support) and attempt not in cleared
    )
    consulted = tuple(hit for event in recorded for hit in event.step.sources)
    return Case(opening, answer, released, low, review, rating == RATING_UNHELPFUL, consulted)


def read_attempts(recorded: Iterable[trace.Step]) -> dict[str, Attempt]:
    steps, attempts = list(recorded), dict[str, Attempt]()
    for step in steps:
        if name := step.candidate.id:
            # A repair stands where the sentence that it repairs stood.
            repaired = (
                attempts.get(step.action.candidate_id)
                if step.action.candidate_kind == trace.CANDIDATE_KIND_REPAIR
                else None
            )
            parent = attempts.get((repaired.step if repaired else step).action.after)
            before = (*parent.before, parent) if parent else ()
            attempts[name] = Attempt(step, _support(step, steps), before)
            if attempts[name].quoted:
                attempts |= {section.step.candidate.id: section for section in _sections(step)}
    return attempts


def read_released(attempts: dict[str, Attempt], decisions: Iterable[trace.Decision]) -> tuple[Attempt, ...]:
    """What was written or quoted for the answer."""
    released = (
        attempts[decision.candidate_id]
        for decision in decisions
        if decision.kind == trace.DECISION_KIND_RELEASE
    )
    return tuple(attempt for attempt in released if attempt.step.action.candidate_kind not in _ADDED)


def _support(written: trace.Step, steps: Sequence[trace.Step]) -> float | None:
    """A rule seldom states the verdict that follows from it, so a verdict's low IsSup shows no fault."""
    if not written.hits or written.action.candidate_kind == trace.CANDIDATE_KIND_VERDICT:
        return None
    about = [
        step
        for step in steps
        if step.action.kind == trace.ACTION_KIND_SUPPORT and step.action.candidate_id == written.candidate.id
    ]
    return support_score(
        [decode(Reflection, reflection) for step in (written, *about) for reflection in step.reflections]
    )


def _sections(quote: trace.Step) -> Iterator[Attempt]:
    """A quote is released a section at a time. Each goes under the passages that it cites."""
    for section in quote.sentences:
        cited = {citation.passage_id for citation in section.citations}
        hits = sorted((hit for hit in quote.hits if hit.passage_id in cited), key=lambda hit: hit.start)
        yield Attempt(trace.Step(action=quote.action, candidate=section, hits=hits), None, ())
