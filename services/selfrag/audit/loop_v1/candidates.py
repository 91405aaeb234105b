"""Writing and judging the candidates for one segment."""

from collections.abc import Sequence
from dataclasses import replace

from selfrag.algorithm import candidates
from selfrag.algorithm.actions import Action, CandidateKind, Generate, JudgeSupport, JudgeUtility, Quote
from selfrag.algorithm.candidates import JudgedCandidate
from selfrag.algorithm.constraints import check_support
from selfrag.algorithm.hypotheses import Hypothesis
from selfrag.algorithm.plans import Plan
from selfrag.algorithm.scores import consistency_score
from selfrag.algorithm.steps import DecisionKind, Step
from selfrag.algorithm.tokens import Group
from selfrag.audit.loop_v1.constraints import (
    check_generated,
    check_premises,
    check_unlikely_passage,
    check_usefulness,
    may_be_deduced,
)
from selfrag.audit.loop_v1.plans import FallbackPlan
from selfrag.audit.loop_v1.segments import Segment, is_sure

# An open question may have a short answer. It stops further candidates only if it is this short and useful.
_SHORT_ANSWER_WORDS = 6
_SHORT_ANSWER_UTILITY = 0.8


class _JudgedCandidate(JudgedCandidate):
    @property
    def segment(self) -> Segment:
        return Segment(**vars(super().segment))


class CandidatePool(candidates.CandidatePool):
    """The candidates for the segment that follows `prefix`. A quote is a candidate like any other."""

    def generate(self, plans: Sequence[Plan]) -> list[Hypothesis]:
        """Return the prefix extended by each candidate that meets the hard constraints."""
        # A vote between choices counts every candidate.
        stop_early = self._policy.early_stopping and not self._run.multiple_choice
        quoting = any(plan.kind is CandidateKind.QUOTE for plan in plans)
        accepted: list[Hypothesis] = []
        for group in [[plan] for plan in plans] if stop_early else [list(plans)]:
            accepted += self._write_and_check(group)
            if any(self._ends_search(hypothesis, quoting=quoting) for hypothesis in accepted):
                break
        # Among equals, a whole sentence comes before a fragment of it.
        return sorted(
            accepted, key=lambda hypothesis: hypothesis.segments[-1].kind is not CandidateKind.QUOTE
        )

    def deduce(self) -> list[Hypothesis]:
        """Return a deduction: a candidate that the generator is sure of, and that no one passage bears out.

        The critics look for words that state an answer, so here they only say that it rests on its
        premises, and that none of those rules it out.
        """
        if not (self._policy.allow_inferred and self._policy.use_critics):
            return []
        sure = [judged for judged in self.rejected if may_be_deduced(judged.segment, self._policy)]
        if not sure:
            return []
        judged = max(
            sure, key=lambda judged: judged.segment.generator_confidence or judged.candidate.sequence or 0
        )
        if judged.segment.scores.support is None:
            self.judge(JudgeSupport, [judged])
        name = judged.candidate.id
        if rejection := check_premises(
            judged.segment, judged.cited_passages, consistency_score(judged.reflections)
        ):
            self._run.decide(DecisionKind.REJECT, f"it is no deduction: {rejection.reason}", candidate=name)
            return []
        self._run.decide(DecisionKind.ACCEPT, "it is a deduction from what it cites", candidate=name)
        scores = replace(judged.segment.scores, utility=None)
        return [
            self.prefix.extended(replace(judged.segment, scores=scores, inferred=True), self._policy).ended()
        ]

    def _write_and_check(self, plans: Sequence[Plan]) -> list[Hypothesis]:
        """Cheap judgments come first: a useless candidate is never judged for support."""
        batch, prefix, policy = self._write(plans), self.prefix, self._policy
        viable = [
            one for one in batch if one.plan.passages and not check_generated(prefix, one.segment, policy)
        ]
        if policy.use_critics:
            # Once an answer is useful, what follows cannot make it useless.
            self.judge(JudgeUtility, [] if prefix.is_useful(policy) else viable)
        else:
            self.judge(JudgeUtility, [one for one in batch if one.segment.scores.utility is None])
        written = [judged for judged in viable if judged.plan.kind is not CandidateKind.QUOTE]
        self.judge(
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
                prefix, segment, policy, fallback=isinstance(judged.plan, FallbackPlan)
            ):
                self._run.decide(DecisionKind.REJECT, rejection.reason, candidate=hypothesis.last_id)
                self.rejected.append(judged)
            else:
                self._run.decide(DecisionKind.ACCEPT, str(segment.scores), candidate=hypothesis.last_id)
                accepted.append(hypothesis)
        return accepted

    def _write(self, plans: Sequence[Plan]) -> list[JudgedCandidate]:
        # The generator reads a passage before it is quoted: its draft points at the sentence to open
        # with, and its doubt that there is an answer counts against the quote too.
        drafted = [plan for plan in plans if plan.kind is CandidateKind.QUOTE and not self.prefix.segments]
        generated = [self._action(plan) for plan in plans if plan.kind is not CandidateKind.QUOTE]
        drafting = [self._action(replace(plan, kind=CandidateKind.PASSAGE)) for plan in drafted]
        drafts = dict(zip(drafted, self._run.need(*drafting, prefetch=generated), strict=True))
        batch: list[JudgedCandidate] = []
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
            after=self.prefix.last_id,
            passage_ids=ids,
            candidate_id=source,
            continued=continued,
        )

    def _ends_search(self, hypothesis: Hypothesis, *, quoting: bool) -> bool:
        last = hypothesis.segments[-1]
        # Passages read together can mislead, so unless the judges are sure, the best is also tried alone.
        if last.kind is CandidateKind.JOINT and not self.prefix.segments and not is_sure(last, self._policy):
            return False
        length = last.candidate.fragment_words
        if (
            quoting
            and length
            and (length > _SHORT_ANSWER_WORDS or (last.scores.utility or 0) < _SHORT_ANSWER_UTILITY)
        ):
            return False
        return self._is_good_enough(hypothesis)
