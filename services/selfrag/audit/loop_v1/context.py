"""Follows a low-confidence fragment with the sentence that it came from, so a reader can check it."""

import math

from selfrag.algorithm.actions import CandidateKind, Generate
from selfrag.algorithm.hypotheses import Hypothesis
from selfrag.algorithm.run import Run, comparison
from selfrag.algorithm.scores import Scores, utility_fraction
from selfrag.algorithm.steps import DecisionKind, Outcome
from selfrag.audit.loop_v1.segments import Segment

_CONFIDENT = 0.7


def with_context(run: Run, hypothesis: Hypothesis) -> Hypothesis:
    policy, fragment = run.policy, hypothesis.segments[0]
    scores = fragment.scores
    allowed = run.may_quote and policy.max_segments > 1
    cited = fragment.outcome(policy) in (Outcome.SUPPORTED, Outcome.PARTIALLY_SUPPORTED)
    if not (allowed and cited and len(hypothesis.segments) == 1 and fragment.candidate.fragment_words):
        return hypothesis
    useful = None if scores.utility is None else utility_fraction(scores.utility)
    confidence = math.prod(score for score in (scores.sequence, scores.support, useful) if score is not None)
    if confidence >= _CONFIDENT:
        return hypothesis
    ids = tuple(passage.id for passage in fragment.passages)
    [step] = run.need(
        Generate(after=hypothesis.last_id, passage_ids=ids, candidate_kind=CandidateKind.CONTEXT)
    )
    if step.candidate is None:
        return hypothesis
    run.decide(
        DecisionKind.ACCEPT,
        comparison("the fragment's confidence", confidence, _CONFIDENT),
        candidate=step.candidate.id,
    )
    return hypothesis.extended(
        Segment(step.candidate, CandidateKind.CONTEXT, fragment.passages, Scores()), policy
    )
