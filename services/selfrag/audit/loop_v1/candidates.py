"""Writing and judging the candidates for one segment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from selfrag.algorithm.actions import Action, CandidateKind, Generate, JudgeSupport, JudgeUtility, Quote
from selfrag.algorithm.reflections import Reflection, Source
from selfrag.algorithm.run import Run
from selfrag.algorithm.scores import (
    Scores,
    consistency_score,
    relevance_score,
    support_score,
    utility_fraction,
    utility_score,
)
from selfrag.algorithm.steps import Candidate, DecisionKind, Outcome, Step
from selfrag.algorithm.tokens import Group
from selfrag.audit.loop_v1.constraints import (
    check_generated,
    check_premises,
    check_support,
    check_unlikely_passage,
    check_usefulness,
    may_be_deduced,
)
from selfrag.audit.loop_v1.hypotheses import Hypothesis, Segment, rank, support_outcome
from selfrag.audit.loop_v1.plans import Plan

# An open question may have a short answer. It stops further candidates only if it is this short and useful.
_SHORT_ANSWER_WORDS = 6
_SHORT_ANSWER_UTILITY = 0.8


@dataclass
class _JudgedCandidate:
    plan: Plan
    candidate: Candidate
    reflections: list[Reflection] = field(default_factory=list)
    cited_passages: int = 0
    """How many passages the support critic cited."""

    @property
    def segment(self) -> Segment:
        passages = self.plan.passages
        scores = Scores(
            sequence=self.candidate.sequence,
            relevance=relevance_score([*self.reflections, *(passages[0].reflections if passages else ())]),
            support=support_score(self.reflections) if passages else None,
            utility=utility_score(self.reflections),
        )
        next_retrieve = tuple(
            reflection for reflection in self.reflections if reflection.group is Group.RETRIEVE
        )
        own = utility_score(
            reflection for reflection in self.reflections if reflection.source is not Source.CRITIC
        )
        generator_confidence = (
            None if own is None or scores.sequence is None else utility_fraction(own) * scores.sequence
        )
        return Segment(self.candidate, self.plan.kind, passages, scores, next_retrieve, generator_confidence)


class CandidatePool:
    """The candidates for the segment that follows `prefix`."""

    def __init__(self, run: Run, prefix: Hypothesis) -> None:
        self._run = run
        self._policy = run.policy
        self._prefix = prefix
        self.unsupported: list[Hypothesis] = []
        """Rejected for their IsSup alone."""
        self._rejected: list[_JudgedCandidate] = []

    def generate(self, plans: Sequence[Plan]) -> list[Hypothesis]:
        """Return the prefix extended by each candidate that meets the hard constraints."""
        # A vote between choices counts every candidate.
        stop_early = self._policy.early_stopping and not self._run.multiple_choice
        quoting = any(plan.kind is CandidateKind.QUOTE for plan in plans)
        accepted: list[Hypothesis] = []
        for group in [[plan] for plan in plans] if stop_early else [list(plans)]:
            accepted += self._write_and_check(group)
            if any(self._is_good_enough(hypothesis, quoting=quoting) for hypothesis in accepted):
                break
        # Among equals, a whole sentence comes before a fragment of it.
        return sorted(
            accepted, key=lambda hypothesis: hypothesis.segments[-1].kind is not CandidateKind.QUOTE
        )

    def revise(self) -> list[Hypothesis]:
        """Have the best unsupported candidate rewritten, as often as the policy allows."""
        revisable = [] if self._run.multiple_choice else list(self.unsupported)
        for _ in range(self._policy.max_revisions):
            if not revisable:
                break
            best, known = rank(revisable, self._policy)[0][0], len(self.unsupported)
            self._run.decide(
                DecisionKind.REVISE, "it is the best candidate, but unsupported", candidate=best.last_id
            )
            if accepted := self._write_and_check(
                [Plan(CandidateKind.REVISION, best.segments[-1].passages, best.last_id)]
            ):
                return accepted
            revisable = self.unsupported[known:]
        return []

    def deduce(self) -> list[Hypothesis]:
        """Return a deduction: a candidate that the generator is sure of, and that no one passage bears out.

        The critics look for words that state an answer, so here they only say that it rests on its
        premises, and that none of those rules it out.
        """
        if not (self._policy.allow_inferred and self._policy.use_critics):
            return []
        sure = [judged for judged in self._rejected if may_be_deduced(judged.segment, self._policy)]
        if not sure:
            return []
        judged = max(
            sure, key=lambda judged: judged.segment.generator_confidence or judged.candidate.sequence or 0
        )
        if judged.segment.scores.support is None:
            self._judge(JudgeSupport, [judged])
        name = judged.candidate.id
        if rejection := check_premises(
            judged.segment, judged.cited_passages, consistency_score(judged.reflections)
        ):
            self._run.decide(DecisionKind.REJECT, f"it is no deduction: {rejection.reason}", candidate=name)
            return []
        self._run.decide(DecisionKind.ACCEPT, "it is a deduction from what it cites", candidate=name)
        scores = replace(judged.segment.scores, utility=None)
        return [
            self._prefix.extended(replace(judged.segment, scores=scores, inferred=True), self._policy).ended()
        ]

    def _write_and_check(self, plans: Sequence[Plan]) -> list[Hypothesis]:
        """Cheap judgments come first: a useless candidate is never judged for support."""
        batch, prefix, policy = self._write(plans), self._prefix, self._policy
        viable = [
            one for one in batch if one.plan.passages and not check_generated(prefix, one.segment, policy)
        ]
        if policy.use_critics:
            # Once an answer is useful, what follows cannot make it useless.
            self._judge(JudgeUtility, [] if prefix.is_useful(policy) else viable)
        else:
            self._judge(JudgeUtility, [one for one in batch if one.segment.scores.utility is None])
        written = [judged for judged in viable if judged.plan.kind is not CandidateKind.QUOTE]
        self._judge(
            JudgeSupport,
            [one for one in written if not check_usefulness(prefix, one.segment, policy)],
        )

        accepted = []
        for judged in batch:
            segment = judged.segment
            hypothesis = prefix.extended(segment, policy)
            rejection = check_generated(prefix, segment, policy) or check_usefulness(prefix, segment, policy)
            if not rejection and (rejection := check_support(segment, policy)):
                self.unsupported.append(hypothesis)
            if rejection := rejection or check_unlikely_passage(
                prefix, segment, policy, fallback=judged.plan.fallback
            ):
                self._run.decide(DecisionKind.REJECT, rejection.reason, candidate=hypothesis.last_id)
                self._rejected.append(judged)
            else:
                self._run.decide(DecisionKind.ACCEPT, str(segment.scores), candidate=hypothesis.last_id)
                accepted.append(hypothesis)
        return accepted

    def _write(self, plans: Sequence[Plan]) -> list[_JudgedCandidate]:
        # The generator reads a passage before it is quoted: its draft points at the sentence to open
        # with, and its doubt that there is an answer counts against the quote too.
        drafted = [plan for plan in plans if plan.kind is CandidateKind.QUOTE and not self._prefix.segments]
        generated = [self._action(plan) for plan in plans if plan.kind is not CandidateKind.QUOTE]
        drafting = [self._action(replace(plan, kind=CandidateKind.PASSAGE)) for plan in drafted]
        drafts = dict(zip(drafted, self._run.need(*drafting, prefetch=generated), strict=True))
        batch = []
        for plan, step in zip(
            plans, self._run.need(*(self._action(plan, drafts.get(plan)) for plan in plans)), strict=True
        ):
            if step.candidate is None:
                self._run.decide(DecisionKind.REJECT, "the model gave no answer")
                continue
            of_draft = drafts[plan].reflections if plan in drafts else ()
            draft_judgments = [reflection for reflection in of_draft if reflection.group is not Group.IS_SUP]
            batch.append(_JudgedCandidate(plan, step.candidate, [*step.reflections, *draft_judgments]))
        return batch

    def _action(self, plan: Plan, draft: Step | None = None) -> Action:
        ids = tuple(passage.id for passage in plan.passages)
        source = draft.candidate.id if draft and draft.candidate else plan.source
        if plan.kind is CandidateKind.QUOTE:
            return Quote(passage_ids=ids, candidate_id=source)
        continued = plan.continued and bool(ids)
        return Generate(
            candidate_kind=plan.kind,
            after=self._prefix.last_id,
            passage_ids=ids,
            candidate_id=source,
            continued=continued,
        )

    def _judge(self, action: type[JudgeSupport | JudgeUtility], batch: Sequence[_JudgedCandidate]) -> None:
        own = not self._policy.use_critics
        actions = [
            action(after=self._prefix.last_id, candidate_id=one.candidate.id, generator=own) for one in batch
        ]
        for judged, step in zip(batch, self._run.need(*actions), strict=True):
            judged.reflections += step.reflections
            judged.cited_passages += len(step.hits)

    def _is_good_enough(self, hypothesis: Hypothesis, *, quoting: bool) -> bool:
        last = hypothesis.segments[-1]
        # Passages read together can mislead, so unless the judges are sure, the best is also tried alone.
        if last.kind is CandidateKind.JOINT and not self._prefix.segments and not last.is_sure(self._policy):
            return False
        length = last.candidate.fragment_words
        if (
            quoting
            and length
            and (length > _SHORT_ANSWER_WORDS or (last.scores.utility or 0) < _SHORT_ANSWER_UTILITY)
        ):
            return False
        return (
            hypothesis.is_useful(self._policy)
            and support_outcome(last.support, self._policy) is Outcome.SUPPORTED
        )
