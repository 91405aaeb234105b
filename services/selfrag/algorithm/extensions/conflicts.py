"""Conflicts: when another document answers the question differently, the answer says so and quotes it."""

from collections.abc import Sequence

from selfrag.algorithm.actions import CandidateKind, FindConflict
from selfrag.algorithm.beam import release
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.hypotheses import Hypothesis, Segment
from selfrag.algorithm.run import Run, comparison
from selfrag.algorithm.scores import Scores, consistency_score
from selfrag.algorithm.steps import DecisionKind


def with_conflict(run: Run, answer: Hypothesis, passages: Sequence[Passage]) -> Hypothesis:
    """Compare the answer's sources with the other passages that were found."""
    policy, ids = run.policy, tuple(dict.fromkeys(passage.id for passage in passages))
    if len(ids) < 2 or run.multiple_choice or not policy.use_critics or policy.conflict_threshold == 1:
        return answer
    release(run, answer)  # The comparison can only add to the answer, so the caller need not wait for it.
    [step] = run.need(FindConflict(passage_ids=ids))
    consistency = consistency_score(step.reflections)
    if consistency is None or 1 - consistency < policy.conflict_threshold:
        return answer
    reason = comparison("the sources' contradiction", 1 - consistency, policy.conflict_threshold)
    run.decide(DecisionKind.CONFLICT, reason, candidate=step.candidate.id if step.candidate else "")
    segments = answer.segments
    # There is no candidate if the answer already quotes the other document.
    if step.candidate and policy.allow_quotes and len(segments) < policy.max_segments:
        segments += (Segment(step.candidate, CandidateKind.CONFLICT, (), Scores()),)
    return Hypothesis(segments, finished=True, confidence=answer.confidence, disputed=True)
