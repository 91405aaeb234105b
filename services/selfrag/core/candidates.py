"""Writing and judging the candidates for one segment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from selfrag.core import constraints
from selfrag.core.paths import Path, Segment, rank, support_outcome
from selfrag.core.plans import Plan
from selfrag.core.questions import Part
from selfrag.core.reflections import Reflection, Source
from selfrag.core.run import Run
from selfrag.core.scores import (
    Scores,
    consistency_score,
    relevance_score,
    support_score,
    useful_share,
    utility_score,
)
from selfrag.core.steps import Action, ActionKind, Candidate, CandidateKind, DecisionKind, Outcome
from selfrag.core.tokens import Group


@dataclass
class _Trial:
    plan: Plan
    candidate: Candidate
    reflections: list[Reflection] = field(default_factory=list)
    premises: int = 0
    """How many passages the support critic cited."""
    confidence: float | None = None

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
        conviction = None if own is None or scores.sequence is None else useful_share(own) * scores.sequence
        return Segment(self.candidate, self.plan.kind, passages, scores, outlook, conviction)


class Proposals:
    """The candidates for one segment of one path."""

    def __init__(self, run: Run, path: Path, part: Part | None = None) -> None:
        self.part = part or Part()
        self._run = run
        self._policy = run.policy
        self._path = path
        self.unsupported: list[Path] = []
        """Rejected for their IsSup alone."""
        self._rejected: list[_Trial] = []
        self._tried: set[Plan] = set()
        self._revisions = 0

    def attempt(self, plans: Sequence[Plan]) -> list[Path]:
        """Return the path extended by each candidate that meets the hard constraints."""
        # A vote needs every ballot.
        stop_early = self._policy.early_stopping and not self._run.closed
        fresh = [plan for plan in plans if plan not in self._tried]
        self._tried.update(fresh)
        accepted: list[Path] = []
        for batch in [[plan] for plan in fresh] if stop_early else [fresh]:
            accepted += self._screen(batch)
            if any(map(self._is_good_enough, accepted)):
                break
        return accepted

    def revise(self) -> list[Path]:
        """Have the best unsupported candidate rewritten, as often as the policy allows."""
        pool = [] if self._run.closed else list(self.unsupported)
        while pool and self._revisions < self._policy.max_revisions:
            self._revisions += 1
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
        self._rejected = []
        if trial.segment.scores.support is None:
            self._judge(ActionKind.SUPPORT, [trial])
        name = trial.candidate.id
        fault = constraints.unfounded(trial.segment, trial.premises, consistency_score(trial.reflections))
        deduction = replace(trial.segment, scores=replace(trial.segment.scores, utility=None), inferred=True)
        path = self._path.then(deduction, self._policy, None if fault else self._confidence(trial)).ended()
        if fault := fault or constraints.useless(path, self._policy):
            self._run.decide(DecisionKind.REJECT, f"it is no deduction: {fault}", candidate=name)
            return []
        self._run.decide(DecisionKind.ACCEPT, "it is a deduction from what it cites", candidate=name)
        return [path]

    def _screen(self, plans: Sequence[Plan]) -> list[Path]:
        """Write the candidates and judge them. Cheap judgments come first, and spare the dearer ones."""
        trials, before, policy = self._write(plans), self._path, self._policy

        def fault_of(trial: _Trial) -> str:
            path = before.then(trial.segment, policy, trial.confidence)
            return constraints.unpromising(before, trial.segment, policy) or constraints.useless(path, policy)

        hopeful = [
            t for t in trials if t.plan.passages and not constraints.unpromising(before, t.segment, policy)
        ]
        # Once an answer is useful, what follows cannot make it useless.
        undecided = policy.use_critics and not before.is_useful(policy)
        if not policy.use_critics:
            self._judge(ActionKind.UTILITY, [t for t in trials if t.segment.scores.utility is None])
        elif undecided:
            self._judge(ActionKind.UTILITY, hopeful)
        hopeful = [trial for trial in hopeful if not fault_of(trial)]
        self._judge(ActionKind.SUPPORT, hopeful)
        for trial in hopeful if undecided else ():
            if trial.segment.support is not None and not constraints.unsupported(trial.segment, policy):
                trial.confidence = self._confidence(trial)

        accepted = []
        for trial in trials:
            path, fault = before.then(trial.segment, policy, trial.confidence), fault_of(trial)
            if not fault and (fault := constraints.unsupported(trial.segment, policy)):
                self.unsupported.append(path)
            if fault:
                self._run.decide(DecisionKind.REJECT, fault, candidate=path.tip)
                self._rejected.append(trial)
            else:
                confidence = "" if trial.confidence is None else f", confidence {trial.confidence:.2f}"
                self._run.decide(
                    DecisionKind.ACCEPT, f"{trial.segment.scores}{confidence}", candidate=path.tip
                )
                accepted.append(path)
        return accepted

    def _write(self, plans: Sequence[Plan]) -> list[_Trial]:
        trials = []
        for plan, step in zip(plans, self._run.need(*map(self._action, plans)), strict=True):
            if step.candidate is None:
                self._run.decide(DecisionKind.REJECT, "the model gave no answer")
            else:
                trials.append(_Trial(plan, step.candidate, list(step.reflections)))
        return trials

    def _action(self, plan: Plan) -> Action:
        return Action(
            ActionKind.GENERATE,
            self._path.tip,
            passage_ids=tuple(passage.id for passage in plan.passages),
            candidate_kind=plan.kind,
            candidate_id=plan.source,
            continued=plan.continued and bool(plan.passages),
            part=self.part.number,
        )

    def _confidence(self, trial: _Trial) -> float:
        return self._run.confidence(trial.candidate.id, self.part.number)

    def _judge(self, kind: ActionKind, trials: Sequence[_Trial]) -> None:
        own = not self._policy.use_critics
        actions = [Action(kind, self._path.tip, candidate_id=t.candidate.id, generator=own) for t in trials]
        for trial, step in zip(trials, self._run.need(*actions), strict=True):
            trial.reflections += step.reflections
            trial.premises += len(step.hits)

    def _is_good_enough(self, path: Path) -> bool:
        outcome = support_outcome(path.segments[-1].support, self._policy)
        return path.is_useful(self._policy) and outcome is Outcome.SUPPORTED
