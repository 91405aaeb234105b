"""Answers that are chosen from the passages: a quote, a short fact in its place, or a verdict before it."""

from dataclasses import replace
from functools import partial

from selfrag.core.candidates import Proposals
from selfrag.core.evidence import Passage
from selfrag.core.paths import Path, Segment
from selfrag.core.plans import Plan
from selfrag.core.policy import Policy
from selfrag.core.questions import Part
from selfrag.core.run import Run, against
from selfrag.core.scores import Scores, support_score, useful_share
from selfrag.core.steps import Action, ActionKind, Candidate, CandidateKind, DecisionKind, Step
from selfrag.core.tokens import Form

# Each form's length, as a share of the policy's `max_quote_words`.
_LENGTHS = {Form.FACT: 2 / 5, Form.LIST: 5 / 3, Form.SUMMARY: 5 / 3}


def extract(run: Run, proposals: Proposals, passages: tuple[Passage, ...]) -> list[Path]:
    """Return a short fact if the judges are sure of one, and else the quote if it is likely enough."""
    part, policy = proposals.part, run.policy
    step = _write_quote(run, part, passages)
    if step is None or step.candidate is None:
        return []
    by_id = {passage.id: passage for passage in passages}
    quoted = tuple(by_id[name] for name in step.candidate.passage_ids if name in by_id)
    if part.count == 1 and quoted and part.fact_share >= policy.fact_threshold:
        read = quoted[: max(1, policy.joint_passages)]
        for fact in proposals.attempt(
            [Plan(CandidateKind.JOINT if read[1:] else CandidateKind.PASSAGE, read)]
        ):
            if fact.is_sure(policy):
                return [fact.ended()]
            reason = "the judges are not sure of it, so its source is quoted"
            run.decide(DecisionKind.PRUNE, reason, candidate=fact.tip)
    accepted = _judge_quote(run, part, step, step.candidate, passages)
    if accepted and part.count == 1 and part.form is Form.VERDICT and policy.max_segments > 1:
        answer = _verdict(run, step.candidate, quoted).joined(accepted[0])
        return [replace(answer, segments=answer.segments[: policy.max_segments])]
    return accepted


def quote(run: Run, part: Part, passages: tuple[Passage, ...]) -> list[Path]:
    """Return the quote if it is likely enough."""
    step = _write_quote(run, part, passages)
    return _judge_quote(run, part, step, step.candidate, passages) if step and step.candidate else []


def _write_quote(run: Run, part: Part, passages: tuple[Passage, ...]) -> Step | None:
    if not (passages and run.may_quote):
        return None
    action = Action(
        ActionKind.GENERATE,
        limit=_length(run.policy, part),
        passage_ids=tuple(passage.id for passage in passages),
        candidate_kind=CandidateKind.QUOTE,
        candidate_id=part.earlier,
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
) -> list[Path]:
    """A quote supports itself, so all that counts is whether it answers the question."""
    policy = run.policy
    run.need(Action(ActionKind.UTILITY, candidate_id=whole.id, part=part.number))
    confidence = run.confidence(whole.id, part.number)
    least = max(policy.min_confidence, useful_share(policy.min_utility))
    kind = DecisionKind.ACCEPT if confidence >= least else DecisionKind.REJECT
    run.decide(kind, against("confidence", confidence, least), candidate=whole.id)
    if kind is DecisionKind.REJECT:
        return []
    sections = step.sentences[: policy.max_segments // part.count]
    segments = tuple(Segment(section, CandidateKind.QUOTE, passages, Scores()) for section in sections)
    return [Path(segments, finished=True, confidence=confidence)]


def _verdict(run: Run, rule: Candidate, passages: tuple[Passage, ...]) -> Path:
    """Return "Yes." or "No." if one is likely enough. Otherwise the reader is left to apply the rule.

    The support critic judges both, since a small generator leans to one word whatever the rule says.
    """
    policy, ids = run.policy, tuple(passage.id for passage in passages)
    write = partial(
        Action,
        ActionKind.GENERATE,
        passage_ids=ids,
        candidate_kind=CandidateKind.VERDICT,
        candidate_id=rule.id,
    )
    rivals = [step.candidate for step in run.need(write(affirms=True), write()) if step.candidate]
    judged = run.need(*(Action(ActionKind.SUPPORT, candidate_id=rival.id) for rival in rivals))
    confidence, verdict, support = max(
        (
            (run.confidence(rival.id), rival, support_score(step.reflections))
            for rival, step in zip(rivals, judged, strict=True)
        ),
        key=lambda scored: scored[0],
    )
    inferred = (support or 0) < max(policy.support_threshold, policy.min_support)
    least = max(policy.verdict_confidence, policy.min_confidence)
    reason = against("confidence", confidence, least)
    if confidence < least or (inferred and not policy.allow_inferred):
        reason += ", and the rule does not state it" * inferred
        run.decide(DecisionKind.REJECT, reason, candidate=verdict.id)
        return Path()
    run.decide(DecisionKind.ACCEPT, reason, candidate=verdict.id)
    segment = Segment(verdict, CandidateKind.VERDICT, passages, Scores(support=support), inferred=inferred)
    return Path((segment,), finished=True, confidence=confidence)
