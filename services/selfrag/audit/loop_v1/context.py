"""A doubtful fragment is followed by the sentence that it was taken from, so that a reader can weigh it."""

import math

from selfrag.algorithm.actions import CandidateKind, Generate
from selfrag.algorithm.run import Run, comparison
from selfrag.algorithm.scores import Scores, utility_fraction
from selfrag.algorithm.steps import DecisionKind, Outcome
from selfrag.audit.loop_v1.paths import Path, Segment

_CONFIDENT = 0.7


def with_context(run: Run, path: Path) -> Path:
    policy, fragment = run.policy, path.segments[0]
    scores = fragment.scores
    allowed = (
        policy.allow_quotes and policy.use_critics and policy.max_segments > 1 and not run.multiple_choice
    )
    cited = fragment.outcome(policy) in (Outcome.SUPPORTED, Outcome.PARTIALLY_SUPPORTED)
    if not (allowed and cited and len(path.segments) == 1 and fragment.candidate.fragment_words):
        return path
    useful = None if scores.utility is None else utility_fraction(scores.utility)
    confidence = math.prod(each for each in (scores.sequence, scores.support, useful) if each is not None)
    if confidence >= _CONFIDENT:
        return path
    ids = tuple(passage.id for passage in fragment.passages)
    [step] = run.need(Generate(after=path.tip, passage_ids=ids, candidate_kind=CandidateKind.CONTEXT))
    if step.candidate is None:
        return path
    run.decide(
        DecisionKind.ACCEPT,
        comparison("the fragment's confidence", confidence, _CONFIDENT),
        candidate=step.candidate.id,
    )
    return path.then(Segment(step.candidate, CandidateKind.CONTEXT, fragment.passages, Scores()), policy)
