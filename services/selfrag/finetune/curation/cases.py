"""Finds what went wrong in a request from its events. No text is needed, so most is never fetched."""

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

# The platform added these to an answer, so they are no examples of what the generator should write.
_ADDED = (
    trace.CANDIDATE_KIND_REPLY,
    trace.CANDIDATE_KIND_CONTEXT,
    trace.CANDIDATE_KIND_SOURCE,
    trace.CANDIDATE_KIND_CONFLICT,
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
        """Whether IsSup is below the threshold. A missing IsSup does not count as low."""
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
    """The passages that spell out the question's abbreviations, whose words a claim may repeat."""

    @property
    def approved(self) -> bool:
        return self.review.verdict == events.REVIEW_VERDICT_APPROVED

    @property
    def overruled(self) -> bool:
        return self.review.verdict in (events.REVIEW_VERDICT_CORRECTED, events.REVIEW_VERDICT_REJECTED)

    @property
    def is_good(self) -> bool:
        """Whether the answer can be trained on as it is. A review overrides ratings and scores."""
        if self.review.verdict:
            return self.approved and bool(self.released)
        doubted = self.unhelpful or any(attempt in self.low for attempt in self.released)
        return is_sure(self.answer) and not doubted

    @property
    def flagged(self) -> bool:
        return bool(self.low or self.review.verdict or self.unhelpful)


def is_sure(answer: AnswerResponse) -> bool:
    """Whether an answer is supported and confident. Even a quote that misses the question is supported."""
    confident = not answer.HasField("confidence") or answer.confidence >= answer.policy.sure_confidence
    return answer.outcome == trace.OUTCOME_SUPPORTED and confident and not answer.gaps


def read_case(recorded: Sequence[events.Event], low_support: float) -> Case | None:
    """Return None for a request that the training layout cannot hold, or that must not be learnt from."""
    opening, request = recorded[0], recorded[0].request
    answer = next((event.result.answer for event in recorded if event.result.HasField("answer")), None)
    follow_up = request.answer.history or request.answer.conversation_id
    other_strategy = request.answer.strategy in (STRATEGY_PLAIN, STRATEGY_INSTRUCT_RAG)
    if answer is None or request.closed or follow_up or other_strategy or opening.scope.purpose:
        return None
    if answer.HasField("reviewed"):
        return None  # The correction is learnt from the request that it was written for.
    attempts = read_attempts(event.step for event in recorded if event.HasField("step"))
    released = read_released(attempts, (event.decision for event in recorded))
    review = next((event.review for event in reversed(recorded) if event.HasField("review")), events.Review())
    if review.verdict == events.REVIEW_VERDICT_WITHDRAWN:
        review = events.Review()
    # A reply to small talk is useful only if a reviewer corrected it: a question was taken for a greeting.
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
            # A repair takes the place in the answer of the sentence that it repairs.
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
    """Return the released attempts that were written or quoted, without those that the platform added."""
    releases = (decision for decision in decisions if decision.kind == trace.DECISION_KIND_RELEASE)
    released = (attempts[release.candidate_id] for release in releases)
    return tuple(attempt for attempt in released if attempt.step.action.candidate_kind not in _ADDED)


def _support(written: trace.Step, steps: Sequence[trace.Step]) -> float | None:
    """Return IsSup. A yes or no has none, since a rule seldom states the verdict that follows from it."""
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
    """Split a quote into the sections that are released, each with the passages that it cites."""
    for section in quote.sentences:
        cited = {citation.passage_id for citation in section.citations}
        hits = sorted((hit for hit in quote.hits if hit.passage_id in cited), key=lambda hit: hit.start)
        yield Attempt(trace.Step(action=quote.action, candidate=section, hits=hits), None, ())
