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
from selfrag.audit.loop_v1 import constraints
from selfrag.audit.loop_v1.paths import Path, Segment, rank, support_outcome
from selfrag.audit.loop_v1.plans import Plan

# A question that looked open may have a short answer after all, but only a sure one ends the search.
_SHORT_ANSWER_WORDS = 6
_SHORT_ANSWER_UTILITY = 0.8


@dataclass
class _Trial:
    plan: Plan
    candidate: Candidate
    reflections: list[Reflection] = field(default_factory=list)
    premises: int = 0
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
        outlook = tuple(each for each in self.reflections if each.group is Group.RETRIEVE)
        own = utility_score(each for each in self.reflections if each.source is not Source.CRITIC)
        conviction = (
            None if own is None or scores.sequence is None else utility_fraction(own) * scores.sequence
        )
        return Segment(self.candidate, self.plan.kind, passages, scores, outlook, conviction)


class Proposals:
    """The candidates for one segment of one path."""

    def __init__(self, run: Run, path: Path) -> None:
        self._run = run
        self._policy = run.policy
        self._path = path
        self.unsupported: list[Path] = []
        """Rejected for their IsSup alone."""
        self._rejected: list[_Trial] = []

    def attempt(self, plans: Sequence[Plan]) -> list[Path]:
        """Return the path extended by each candidate that meets the hard constraints."""
        # A vote needs every ballot.
        stop_early = self._policy.early_stopping and not self._run.multiple_choice
        quoting = any(each.kind is CandidateKind.QUOTE for each in plans)
        accepted: list[Path] = []
        for batch in [[each] for each in plans] if stop_early else [list(plans)]:
            accepted += self._screen(batch)
            if any(self._is_good_enough(path, quoting=quoting) for path in accepted):
                break
        # Among equals, a whole sentence comes before a fragment of it.
        return sorted(accepted, key=lambda path: path.segments[-1].kind is not CandidateKind.QUOTE)

    def revise(self) -> list[Path]:
        """Have the best unsupported candidate rewritten, as often as the policy allows."""
        pool = [] if self._run.multiple_choice else list(self.unsupported)
        for _ in range(self._policy.max_revisions):
            if not pool:
                break
            best, known = rank(pool, self._policy)[0][0], len(self.unsupported)
            self._run.decide(
                DecisionKind.REVISE, "it is the best candidate, but unsupported", candidate=best.tip
            )
            if accepted := self._screen([Plan(CandidateKind.REVISION, best.segments[-1].passages, best.tip)]):
                return accepted
            pool = self.unsupported[known:]
        return []

    def infer(self) -> list[Path]:
        """Return a deduction: a candidate that the generator is sure of, and that no one passage bears out.

        The critics look for words that state an answer, so here they only say that it rests on its
        premises, and that none of those rules it out.
        """
        if not (self._policy.allow_inferred and self._policy.use_critics):
            return []
        sure = [trial for trial in self._rejected if constraints.may_be_deduced(trial.segment, self._policy)]
        if not sure:
            return []
        trial = max(sure, key=lambda each: each.segment.conviction or each.candidate.sequence or 0)
        if trial.segment.scores.support is None:
            self._judge(JudgeSupport, [trial])
        name = trial.candidate.id
        if fault := constraints.unfounded(
            trial.segment, trial.premises, consistency_score(trial.reflections)
        ):
            self._run.decide(DecisionKind.REJECT, f"it is no deduction: {fault}", candidate=name)
            return []
        self._run.decide(DecisionKind.ACCEPT, "it is a deduction from what it cites", candidate=name)
        scores = replace(trial.segment.scores, utility=None)
        return [self._path.then(replace(trial.segment, scores=scores, inferred=True), self._policy).ended()]

    def _screen(self, plans: Sequence[Plan]) -> list[Path]:
        """Cheap judgments come first: a useless candidate is never judged for support."""
        trials, before, policy = self._write(plans), self._path, self._policy
        hopeful = [
            t for t in trials if t.plan.passages and not constraints.unpromising(before, t.segment, policy)
        ]
        if policy.use_critics:
            # Once an answer is useful, what follows cannot make it useless.
            self._judge(JudgeUtility, [] if before.is_useful(policy) else hopeful)
        else:
            self._judge(JudgeUtility, [t for t in trials if t.segment.scores.utility is None])
        written = [trial for trial in hopeful if trial.plan.kind is not CandidateKind.QUOTE]
        self._judge(JudgeSupport, [t for t in written if not constraints.useless(before, t.segment, policy)])

        accepted = []
        for trial in trials:
            segment = trial.segment
            path = before.then(segment, policy)
            fault = constraints.unpromising(before, segment, policy) or constraints.useless(
                before, segment, policy
            )
            if not fault and (fault := constraints.unsupported(segment, policy)):
                self.unsupported.append(path)
            if fault := fault or constraints.long_shot(before, segment, policy, fallback=trial.plan.fallback):
                self._run.decide(DecisionKind.REJECT, fault, candidate=path.tip)
                self._rejected.append(trial)
            else:
                self._run.decide(DecisionKind.ACCEPT, str(segment.scores), candidate=path.tip)
                accepted.append(path)
        return accepted

    def _write(self, plans: Sequence[Plan]) -> list[_Trial]:
        # The generator reads a passage before it is quoted: its draft points at the sentence to open
        # with, and its doubt that there is an answer counts against the quote too.
        drafted = [each for each in plans if each.kind is CandidateKind.QUOTE and not self._path.segments]
        generated = [self._action(each) for each in plans if each.kind is not CandidateKind.QUOTE]
        drafting = [self._action(replace(each, kind=CandidateKind.PASSAGE)) for each in drafted]
        drafts = dict(zip(drafted, self._run.need(*drafting, prefetch=generated), strict=True))
        trials = []
        for each, step in zip(
            plans, self._run.need(*(self._action(p, drafts.get(p)) for p in plans)), strict=True
        ):
            if step.candidate is None:
                self._run.decide(DecisionKind.REJECT, "the model gave no answer")
                continue
            doubts = (
                [r for r in drafts[each].reflections if r.group is not Group.IS_SUP] if each in drafts else []
            )
            trials.append(_Trial(each, step.candidate, [*step.reflections, *doubts]))
        return trials

    def _action(self, plan: Plan, draft: Step | None = None) -> Action:
        ids = tuple(passage.id for passage in plan.passages)
        source = draft.candidate.id if draft and draft.candidate else plan.source
        if plan.kind is CandidateKind.QUOTE:
            return Quote(passage_ids=ids, candidate_id=source)
        continued = plan.continued and bool(ids)
        return Generate(
            candidate_kind=plan.kind,
            after=self._path.tip,
            passage_ids=ids,
            candidate_id=source,
            continued=continued,
        )

    def _judge(self, action: type[JudgeSupport | JudgeUtility], trials: Sequence[_Trial]) -> None:
        own = not self._policy.use_critics
        actions = [action(after=self._path.tip, candidate_id=t.candidate.id, generator=own) for t in trials]
        for trial, step in zip(trials, self._run.need(*actions), strict=True):
            trial.reflections += step.reflections
            trial.premises += len(step.hits)

    def _is_good_enough(self, path: Path, *, quoting: bool) -> bool:
        last = path.segments[-1]
        # Passages read together can mislead, so the best one alone gets its turn unless the judges are sure.
        if last.kind is CandidateKind.JOINT and not self._path.segments and not last.is_sure(self._policy):
            return False
        length = last.candidate.fragment_words
        if (
            quoting
            and length
            and (length > _SHORT_ANSWER_WORDS or (last.scores.utility or 0) < _SHORT_ANSWER_UTILITY)
        ):
            return False
        return (
            path.is_useful(self._policy) and support_outcome(last.support, self._policy) is Outcome.SUPPORTED
        )
