"""Deductions: answers that follow from the passages, although no passage states them.

"Which fee is higher?" is such a case. The support critic rejects the answer, because it looks for words
that state it. It is accepted, and marked as inferred, if the generator is sure of it, it draws on enough
passages, and none of them contradicts it.
"""

from dataclasses import replace

from selfrag.algorithm.actions import JudgeSupport
from selfrag.algorithm.candidates import CandidatePool, JudgedCandidate
from selfrag.algorithm.constraints import Rejection, check_at_least, check_usefulness
from selfrag.algorithm.hypotheses import Hypothesis, Segment
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.run import Run
from selfrag.algorithm.scores import CLEARLY_RELEVANT, consistency_score
from selfrag.algorithm.steps import DecisionKind

_MIN_CONSISTENCY = 0.5


def deduce(run: Run, pool: CandidatePool) -> list[Hypothesis]:
    """Check whether the rejected candidate that the generator is surest of is a deduction."""
    policy = run.policy
    eligible = [judged for judged in pool.rejected if _is_eligible(judged.segment, policy)]
    if not (eligible and policy.allow_inferred and policy.use_critics):
        return []
    best = max(eligible, key=lambda one: one.segment.generator_confidence or one.candidate.sequence or 0)
    pool.rejected.clear()
    if best.segment.scores.support is None:
        pool.judge(JudgeSupport, [best])
    candidate_id, rejection = best.candidate.id, _check_premises(best)
    confidence = None if rejection else run.confidence(candidate_id, pool.part.number)
    # The IsUse critic also looks for words that state the answer, so its score is left out.
    segment = replace(best.segment, scores=replace(best.segment.scores, utility=None), inferred=True)
    hypothesis = pool.prefix.extended(segment, policy, confidence).ended()
    if rejection := rejection or check_usefulness(hypothesis, policy):
        run.decide(DecisionKind.REJECT, f"it is no deduction: {rejection.reason}", candidate=candidate_id)
        return []
    run.decide(DecisionKind.ACCEPT, "it is a deduction from what it cites", candidate=candidate_id)
    return [hypothesis]


def _is_eligible(segment: Segment, policy: Policy) -> bool:
    if segment.candidate.choice is None:
        confidence, relevant = segment.generator_confidence, True
    else:
        # The generator gives no IsUse with a choice, and picks one even from an irrelevant passage.
        confidence, relevant = segment.scores.sequence, (segment.scores.relevance or 0) >= CLEARLY_RELEVANT
    sure = (confidence or 0) >= max(policy.sure_confidence, policy.min_conviction)
    return sure and relevant and len(segment.passages) >= _min_premises(segment)


def _check_premises(judged: JudgedCandidate) -> Rejection | None:
    if judged.cited_passages < _min_premises(judged.segment):
        return Rejection("it draws on too few passages")
    if (consistency := consistency_score(judged.reflections)) is None:
        return Rejection("consistency was not judged")
    return check_at_least("consistency", consistency, _MIN_CONSISTENCY)


def _min_premises(segment: Segment) -> int:
    """A passage seldom holds a choice such as "yes" word for word, so one passage is enough for a choice."""
    return 2 if segment.candidate.choice is None else 1
