"""Has the candidates for one segment written and judged, and keeps those that pass the constraints."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from selfrag.algorithm.actions import CandidateKind, Generate, JudgeSupport, JudgeUtility
from selfrag.algorithm.constraints import Rejection, check_generated, check_support, check_usefulness
from selfrag.algorithm.extensions.forms import Part
from selfrag.algorithm.hypotheses import Hypothesis, Segment, rank, support_outcome
from selfrag.algorithm.plans import Plan
from selfrag.algorithm.reflections import Reflection, Source
from selfrag.algorithm.run import Run
from selfrag.algorithm.scores import Scores, relevance_score, support_score, utility_fraction, utility_score
from selfrag.algorithm.steps import Candidate, DecisionKind, Outcome
from selfrag.algorithm.tokens import Group


@dataclass
class JudgedCandidate:
    """A candidate, with the judgments of it so far."""

    plan: Plan
    candidate: Candidate
    reflections: list[Reflection] = field(default_factory=list)
    cited_passages: int = 0
    confidence: float | None = None

    @property
    def segment(self) -> Segment:
        passages, reflections, sequence = self.plan.passages, self.reflections, self.candidate.sequence
        scores = Scores(
            sequence=sequence,
            relevance=relevance_score([*reflections, *(passages[0].reflections if passages else ())]),
            support=support_score(reflections) if passages else None,
            utility=utility_score(reflections),
        )
        next_retrieve = tuple(reflection for reflection in reflections if reflection.group is Group.RETRIEVE)
        own = utility_score(
            reflection for reflection in reflections if reflection.source is not Source.CRITIC
        )
        generator_confidence = None if own is None or sequence is None else utility_fraction(own) * sequence
        return Segment(self.candidate, self.plan.kind, passages, scores, next_retrieve, generator_confidence)


class CandidatePool:
    """The candidates for the segment that follows `prefix`."""

    def __init__(self, run: Run, prefix: Hypothesis | None = None, part: Part | None = None) -> None:
        self.prefix = prefix or Hypothesis()
        self.part = part or Part()
        self.rejected: list[JudgedCandidate] = []
        self.unsupported: list[Hypothesis] = []
        """Those that were rejected for their IsSup alone."""
        self._run = run
        self._policy = run.policy
        self._tried: set[Plan] = set()
        self._revisions = 0

    def generate(self, plans: Sequence[Plan]) -> list[Hypothesis]:
        """Return the prefix extended by each candidate that passes. No plan is tried twice."""
        # A vote between choices counts every candidate.
        stop_early = self._policy.early_stopping and not self._run.multiple_choice
        untried = [plan for plan in plans if plan not in self._tried]
        self._tried.update(untried)
        accepted: list[Hypothesis] = []
        for batch in [[plan] for plan in untried] if stop_early else [untried]:
            accepted += self._write_and_check(batch)
            if any(map(self._is_good_enough, accepted)):
                break
        return accepted

    def revise(self) -> list[Hypothesis]:
        """Have the best unsupported candidate rewritten, as often as the policy allows."""
        revisable = [] if self._run.multiple_choice else list(self.unsupported)
        while revisable and self._revisions < self._policy.max_revisions:
            self._revisions += 1
            best, known = rank(revisable, self._policy)[0][0], len(self.unsupported)
            reason = "it is the best candidate, but unsupported"
            self._run.decide(DecisionKind.REVISE, reason, candidate=best.last_id)
            revision = Plan(CandidateKind.REVISION, best.segments[-1].passages, best.last_id)
            if accepted := self._write_and_check([revision]):
                return accepted
            revisable = self.unsupported[known:]
        return []

    def judge(self, action: type[JudgeSupport | JudgeUtility], batch: Sequence[JudgedCandidate]) -> None:
        after, generator = self.prefix.last_id, not self._policy.use_critics
        actions = [action(candidate_id=one.candidate.id, after=after, generator=generator) for one in batch]
        for judged, step in zip(batch, self._run.need(*actions), strict=True):
            judged.reflections += step.reflections
            judged.cited_passages += len(step.hits)

    def _write_and_check(self, plans: Sequence[Plan]) -> list[Hypothesis]:
        batch = self._write(plans)
        self._judge_cheapest_first(batch)
        accepted = []
        for judged in batch:
            hypothesis, rejection = self._extended(judged), self._check_all_but_support(judged)
            if not rejection and (rejection := check_support(judged.segment, self._policy)):
                self.unsupported.append(hypothesis)
            if rejection:
                self._run.decide(DecisionKind.REJECT, rejection.reason, candidate=hypothesis.last_id)
                self.rejected.append(judged)
            else:
                confidence = "" if judged.confidence is None else f", confidence {judged.confidence:.2f}"
                reason = f"{judged.segment.scores}{confidence}"
                self._run.decide(DecisionKind.ACCEPT, reason, candidate=hypothesis.last_id)
                accepted.append(hypothesis)
        return accepted

    def _write(self, plans: Sequence[Plan]) -> list[JudgedCandidate]:
        actions = [
            Generate(
                candidate_kind=plan.kind,
                after=self.prefix.last_id,
                part=self.part.number,
                passage_ids=tuple(passage.id for passage in plan.passages),
                candidate_id=plan.source,
                continued=plan.continued and bool(plan.passages),
            )
            for plan in plans
        ]
        batch = []
        for plan, step in zip(plans, self._run.need(*actions), strict=True):
            if step.candidate is None:
                self._run.decide(DecisionKind.REJECT, "the model gave no answer")
            elif not self._run.reject_if_overruled(step.candidate):
                batch.append(JudgedCandidate(plan, step.candidate, list(step.reflections)))
        return batch

    def _judge_cheapest_first(self, batch: Sequence[JudgedCandidate]) -> None:
        """Judge IsUse, then IsSup, then confidence. A candidate that fails one is spared the rest."""
        prefix, policy = self.prefix, self._policy
        viable = [j for j in batch if j.plan.passages and not check_generated(prefix, j.segment, policy)]
        # Once an answer is useful, later segments cannot make it useless, so they need only be supported.
        needs_usefulness = policy.use_critics and not prefix.is_useful(policy)
        if not policy.use_critics:
            self.judge(JudgeUtility, [judged for judged in batch if judged.segment.scores.utility is None])
        elif needs_usefulness:
            self.judge(JudgeUtility, viable)
        viable = [judged for judged in viable if not self._check_all_but_support(judged)]
        self.judge(JudgeSupport, viable)
        if needs_usefulness:
            for judged in viable:
                if judged.segment.support is not None and not check_support(judged.segment, policy):
                    judged.confidence = self._run.confidence(judged.candidate.id, self.part.number)

    def _extended(self, judged: JudgedCandidate) -> Hypothesis:
        return self.prefix.extended(judged.segment, self._policy, judged.confidence)

    def _check_all_but_support(self, judged: JudgedCandidate) -> Rejection | None:
        rejection = check_generated(self.prefix, judged.segment, self._policy)
        return rejection or check_usefulness(self._extended(judged), self._policy)

    def _is_good_enough(self, hypothesis: Hypothesis) -> bool:
        outcome = support_outcome(hypothesis.segments[-1].support, self._policy)
        return hypothesis.is_useful(self._policy) and outcome is Outcome.SUPPORTED
