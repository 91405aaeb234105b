"""Proposing the next segment of a path: which candidates, in what order, and which survive."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.core.evidence import Passage
from selfrag.core.paths import Path, Segment, rank, support_outcome
from selfrag.core.run import Run, against
from selfrag.core.scores import Scores, open_score, relevance_score, support_score, utility_score
from selfrag.core.steps import Action, ActionKind, CandidateKind, DecisionKind, Outcome, Step


@dataclass(frozen=True)
class Plan:
    kind: CandidateKind
    passages: tuple[Passage, ...] = ()
    revises: str = ""


def plan(run: Run, path: Path, evidence: Sequence[Passage] | None) -> list[Plan]:
    """List the candidates to try, most promising first. `None` is a segment without retrieval."""
    policy = run.policy
    if evidence is None:
        return [Plan(CandidateKind.NO_RETRIEVAL)]
    quoting = bool(evidence) and not path.segments and _is_open(run)
    kinds = [CandidateKind.QUOTE] * quoting + [CandidateKind.PASSAGE]
    plans = [Plan(kind, (passage,)) for passage in evidence for kind in kinds]
    if len(joint := tuple(evidence[: policy.joint_passages])) > 1:
        plans.insert(len(kinds) * 2 - 1 if quoting else 1, Plan(CandidateKind.JOINT, joint))
    return plans[: policy.max_candidates] + [Plan(CandidateKind.NO_RETRIEVAL)] * policy.allow_unverified


class Proposals:
    """The candidates for one segment of one path."""

    def __init__(self, run: Run, path: Path) -> None:
        self._run = run
        self._path = path
        self.unsupported: list[Path] = []
        """Rejected for their IsSup alone."""

    def attempt(self, plans: Sequence[Plan]) -> list[Path]:
        """Return the path extended by each candidate that meets the hard constraints."""
        policy = self._run.policy
        # A vote needs every ballot.
        stop_early = policy.early_stopping and not self._run.closed
        accepted: list[Path] = []
        for batch in [[each] for each in plans] if stop_early else [list(plans)]:
            accepted += self._screen(batch)
            if any(self._is_good_enough(path) for path in accepted):
                break
        return accepted

    def revise(self) -> list[Path]:
        """Have the best unsupported candidate rewritten, as often as the policy allows."""
        policy = self._run.policy
        pool = [] if self._run.closed else list(self.unsupported)
        for _ in range(policy.max_revisions):
            if not pool:
                break
            best, known = rank(pool, policy)[0][0], len(self.unsupported)
            self._run.decide(DecisionKind.REVISE, "it is the best candidate, but unsupported", candidate=best.tip)
            if accepted := self._screen([Plan(CandidateKind.REVISION, best.segments[-1].passages, best.tip)]):
                return accepted
            pool = self.unsupported[known:]
        return []

    def _screen(self, plans: Sequence[Plan]) -> list[Path]:
        written = self._run.need(*(self._generate_action(each) for each in plans))
        # Sentences that carry a quote on were judged when they were picked.
        critiques = {
            step.action: Action(ActionKind.CRITIQUE, self._path.tip, candidate_id=step.candidate.id)
            for each, step in zip(plans, written, strict=True)
            if step.candidate and each.passages and not (each.kind is CandidateKind.QUOTE and self._path.segments)
        }
        judged = dict(zip(critiques, self._run.need(*critiques.values()), strict=True))
        paths = (self._admit(each, step, judged.get(step.action)) for each, step in zip(plans, written, strict=True))
        return [path for path in paths if path]

    def _generate_action(self, plan: Plan) -> Action:
        ids = tuple(passage.id for passage in plan.passages)
        return Action(
            ActionKind.GENERATE, self._path.tip, passage_ids=ids, candidate_kind=plan.kind, candidate_id=plan.revises
        )

    def _admit(self, plan: Plan, written: Step, critique: Step | None) -> Path | None:
        run, policy = self._run, self._run.policy
        if written.candidate is None:
            run.decide(DecisionKind.REJECT, "the model gave no answer")
            return None
        reflections = [*written.reflections, *(critique.reflections if critique else ())]
        scores = Scores(
            sequence=written.candidate.sequence,
            relevance=relevance_score([*reflections, *(plan.passages[0].reflections if plan.passages else ())]),
            support=support_score(reflections) if plan.passages else None,
            utility=utility_score(reflections),
        )
        path = self._path.then(Segment(written.candidate, plan.kind, plan.passages, scores), policy)
        if scores.relevance is not None and scores.relevance < policy.relevance_threshold:
            fault = against("IsRel", scores.relevance, policy.relevance_threshold)
        elif not path.is_useful(policy) and (path.finished or plan.kind is CandidateKind.QUOTE):
            utility = scores.utility
            fault = "IsUse was not judged" if utility is None else against("IsUse", utility, policy.min_utility)
        elif scores.support is not None and scores.support < policy.min_support:
            fault = against("IsSup", scores.support, policy.min_support)
            self.unsupported.append(path)
        else:
            run.decide(DecisionKind.ACCEPT, str(scores), candidate=path.tip)
            return path
        run.decide(DecisionKind.REJECT, fault, candidate=path.tip)
        return None

    def _is_good_enough(self, path: Path) -> bool:
        policy = self._run.policy
        return path.is_useful(policy) and support_outcome(path.segments[-1].support, policy) is Outcome.SUPPORTED


def _is_open(run: Run) -> bool:
    if run.closed or not run.policy.allow_quotes:
        return False
    [step] = run.need(Action(ActionKind.CLASSIFY))
    return (open_score(step.reflections) or 0) >= 0.5
