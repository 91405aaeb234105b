"""Finds reviewers' verdicts on earlier answers to a question. docs/guides/reviews.md has the rules."""

from selfrag.gateway.actions.state import RequestState, StandingReview
from selfrag.gateway.changed_sources import changed_sources
from selfrag.record.events import SOURCE_LABEL
from selfrag.text.answers import citations_of
from selfrag.text.words import folded_question
from selfrag.v1.critique_pb2 import FindParaphrasesRequest
from selfrag.v1.memory_pb2 import MEMORY_KIND_STATEMENT
from selfrag.v1.policy_pb2 import STRATEGY_PLAIN
from selfrag.v1.recorder_pb2 import GetVerdictsRequest, ListVerdictsRequest
from selfrag.v1.trace_pb2 import AppliedReview, Candidate, Step


async def find_reviews(state: RequestState) -> list[StandingReview]:
    """Return the verdicts that apply, newest first, down to the correction that is to be served."""
    if not _takes_verdicts(state) or not (matches := await _matching_requests(state)):
        return []
    found = await state.peers.recorder.GetVerdicts(GetVerdictsRequest(scope=state.scope, request_ids=matches))
    reviews: list[StandingReview] = []
    for answer in found.answers:
        if await changed_sources(state.peers, state.scope, answer, state.request.filter):
            continue
        # A correction that was served may itself have been rejected since.
        correction = answer.later_review.correction
        serves = bool(correction) and all(newer.answer.text != correction for newer in reviews)
        reviews.append(StandingReview(answer, matches[answer.request_id], serves))
        if serves:
            break
    return reviews


async def apply_reviews(state: RequestState) -> Step:
    step = Step(
        reviews=[
            AppliedReview(
                request_id=review.answer.request_id,
                verdict=review.answer.later_review.verdict,
                match=review.match,
            )
            for review in state.reviews
        ]
    )
    if corrected := state.corrected_answer():
        step.candidate.CopyFrom(Candidate(text=corrected.later_review.correction, final=True))
        step.citations.extend(citations_of(corrected))
    return step


def _takes_verdicts(state: RequestState) -> bool:
    request = state.request
    is_own_traffic = state.scope.purpose or SOURCE_LABEL in state.scope.labels
    was_rewritten = folded_question(state.questions[0].text) != folded_question(request.question)
    was_told = any(memory.kind == MEMORY_KIND_STATEMENT for step in state.steps for memory in step.memories)
    return not (
        is_own_traffic or request.choices or request.strategy == STRATEGY_PLAIN or was_rewritten or was_told
    )


async def _matching_requests(state: RequestState) -> dict[str, float]:
    """The reviewed requests that asked the same, each with the probability of that."""
    scope, question = state.scope, state.request.question
    asked = ListVerdictsRequest(scope=scope, question=question, filter=state.request.filter)
    questions = (await state.peers.recorder.ListVerdicts(asked)).questions
    same = {other: 1.0 for other in questions.values() if folded_question(other) == folded_question(question)}
    if others := sorted(set(questions.values()) - same.keys()):
        judged = FindParaphrasesRequest(scope=scope, question=question, others=others)
        same.update((await state.peers.critique.FindParaphrases(judged)).paraphrases)
    return {request_id: same[other] for request_id, other in questions.items() if other in same}
