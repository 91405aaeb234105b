"""Answers that are chosen from the passages: a quote, a short fact in its place, or a verdict before it."""

from dataclasses import replace

from selfrag.algorithm.actions import CandidateKind, JudgeSupport, JudgeUtility, Quote, WriteVerdict
from selfrag.algorithm.candidates import CandidatePool
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.extensions.forms import Part
from selfrag.algorithm.hypotheses import Hypothesis, Segment
from selfrag.algorithm.plans import Plan
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.run import Run, comparison
from selfrag.algorithm.scores import Scores, support_score, utility_fraction
from selfrag.algorithm.steps import Candidate, DecisionKind, Step
from selfrag.algorithm.tokens import Form

# Each form's length, as a share of the policy's `max_quote_words`.
_LENGTHS = {Form.FACT: 2 / 5, Form.LIST: 5 / 3, Form.SUMMARY: 5 / 3}


def extract(run: Run, pool: CandidatePool, passages: tuple[Passage, ...]) -> list[Hypothesis]:
    """Return a short fact if the judges are sure of one, and else the quote if it is likely enough."""
    part, policy = pool.part, run.policy
    step = _write_quote(run, part, passages)
    if step is None or step.candidate is None:
        return []
    by_id = {passage.id: passage for passage in passages}
    quoted = tuple(by_id[key] for key in step.candidate.passage_ids if key in by_id)
    if part.count == 1 and quoted and part.fact_probability >= policy.fact_threshold:
        read = quoted[: max(1, policy.joint_passages)]
        kind = CandidateKind.JOINT if len(read) > 1 else CandidateKind.PASSAGE
        for fact in pool.generate([Plan(kind, read, step.candidate.id)]):
            if fact.is_sure(policy):
                return [fact.ended()]
            reason = "the judges are not sure of it, so its source is quoted"
            run.decide(DecisionKind.PRUNE, reason, candidate=fact.last_id)
    accepted = _judge_quote(run, part, step, step.candidate, passages)
    if accepted and part.count == 1 and part.form is Form.VERDICT and policy.max_segments > 1:
        answer = _verdict(run, step.candidate, quoted).followed_by(accepted[0])
        return [replace(answer, segments=answer.segments[: policy.max_segments])]
    return accepted


def quote(run: Run, part: Part, passages: tuple[Passage, ...]) -> list[Hypothesis]:
    """Return the quote if it is likely enough."""
    step = _write_quote(run, part, passages)
    return _judge_quote(run, part, step, step.candidate, passages) if step and step.candidate else []


def _write_quote(run: Run, part: Part, passages: tuple[Passage, ...]) -> Step | None:
    if not (passages and run.may_quote):
        return None
    action = Quote(
        limit=_length(run.policy, part),
        passage_ids=tuple(passage.id for passage in passages),
        candidate_id=part.after,
        part=part.number,
        form=part.form or Form.EXPLANATION,
    )
    [step] = run.need(action)
    if step.candidate is None:
        run.decide(DecisionKind.REJECT, "the passages have nothing to quote")
    return step


def _length(policy: Policy, part: Part) -> int:
    share = _LENGTHS.get(part.form or Form.EXPLANATION, 1)
    return round(policy.max_quote_words * (share if part.count == 1 else 1 / part.count))


def _judge_quote(
    run: Run, part: Part, step: Step, whole: Candidate, passages: tuple[Passage, ...]
) -> list[Hypothesis]:
    """A quote supports itself, so all that counts is whether it answers the question."""
    if run.reject_if_overruled(whole):
        return []
    policy = run.policy
    run.need(JudgeUtility(candidate_id=whole.id, part=part.number))
    confidence = run.confidence(whole.id, part.number)
    minimum = max(policy.min_confidence, utility_fraction(policy.min_utility))
    kind = DecisionKind.ACCEPT if confidence >= minimum else DecisionKind.REJECT
    run.decide(kind, comparison("confidence", confidence, minimum), candidate=whole.id)
    if kind is DecisionKind.REJECT:
        return []
    sections = step.sentences[: policy.max_segments // part.count]
    segments = tuple(Segment(section, CandidateKind.QUOTE, passages, Scores()) for section in sections)
    return [Hypothesis(segments, finished=True, confidence=confidence)]


def _verdict(run: Run, rule: Candidate, passages: tuple[Passage, ...]) -> Hypothesis:
    """Return "Yes." or "No." if one is likely enough. Otherwise only the rule is quoted.

    The support critic judges both, since a small generator leans to one word whatever the rule says.
    """
    policy, ids = run.policy, tuple(passage.id for passage in passages)
    yes, no = (
        WriteVerdict(affirms=affirms, candidate_id=rule.id, passage_ids=ids) for affirms in (True, False)
    )
    verdicts = [step.candidate for step in run.need(yes, no) if step.candidate]
    judged = run.need(*(JudgeSupport(candidate_id=option.id) for option in verdicts))
    confidence, verdict, support = max(
        (
            (run.confidence(option.id), option, support_score(step.reflections))
            for option, step in zip(verdicts, judged, strict=True)
        ),
        key=lambda scored: scored[0],
    )
    if run.reject_if_overruled(verdict):
        return Hypothesis()
    inferred = (support or 0) < max(policy.support_threshold, policy.min_support)
    minimum = max(policy.verdict_confidence, policy.min_confidence)
    reason = comparison("confidence", confidence, minimum)
    if confidence < minimum or (inferred and not policy.allow_inferred):
        if inferred:
            reason += ", and the rule does not state it"
        run.decide(DecisionKind.REJECT, reason, candidate=verdict.id)
        return Hypothesis()
    run.decide(DecisionKind.ACCEPT, reason, candidate=verdict.id)
    segment = Segment(verdict, CandidateKind.VERDICT, passages, Scores(support=support), inferred=inferred)
    return Hypothesis((segment,), finished=True, confidence=confidence)
