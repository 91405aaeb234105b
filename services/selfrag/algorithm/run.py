"""One pass of the loop over the steps that have been taken so far."""

from collections.abc import Iterable

from selfrag.algorithm.actions import Action, EstimateConfidence
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.steps import Candidate, Decision, DecisionKind, Release, Step


class PendingError(Exception):
    """Ends a pass: the loop cannot go on until these actions are carried out."""

    def __init__(self, actions: Iterable[Action]) -> None:
        self.actions = tuple(actions)


class Run:
    """Lets the loop read as straight-line code while it does no I/O.

    Every pass starts from the beginning. It looks up the result of each action that it needs, and
    stops at the first that has none. Live traffic and replay therefore run the very same code.
    """

    def __init__(self, policy: Policy, steps: Iterable[Step], *, multiple_choice: bool) -> None:
        self.policy = policy
        self.multiple_choice = multiple_choice
        # Quotes and drafts both need the critics, and neither can answer a multiple-choice question.
        free_form = policy.use_critics and not multiple_choice
        self.may_quote = policy.allow_quotes and free_form
        self.extractive = policy.extractive and self.may_quote
        self.drafts = policy.draft and free_form and not self.extractive
        self.decisions: list[Decision] = []
        self.released: list[Release] = []
        self.met_overruled = False
        self._steps = {step.action: step for step in steps}

    def need(self, *actions: Action, prefetch: Iterable[Action] = ()) -> list[Step]:
        """Return the actions' results. If one is missing, end the pass and ask for it and for `prefetch`."""
        if any(action not in self._steps for action in actions):
            wanted = dict.fromkeys((*actions, *prefetch))
            raise PendingError(action for action in wanted if action not in self._steps)
        return [self._steps[action] for action in actions]

    def if_taken(self, action: Action) -> Step:
        """Return the action's result, or an empty step if it was not carried out."""
        return self._steps.get(action, Step(action))

    def confidence(self, candidate_id: str, part: int = 0) -> float:
        """The probability that a candidate is right and whole, from the judgments of it so far."""
        [step] = self.need(EstimateConfidence(candidate_id=candidate_id, part=part))
        return step.confidence or 0.0

    def reject_if_overruled(self, candidate: Candidate) -> bool:
        """Reject a candidate that repeats an answer which a reviewer overruled, and say whether it did."""
        if candidate.overruled:
            self.met_overruled = True
            self.decide(DecisionKind.REJECT, "a reviewer rejected this answer", candidate=candidate.id)
        return candidate.overruled

    def decide(self, kind: DecisionKind, reason: str, *, candidate: str = "", passage: str = "") -> None:
        self.decisions.append(Decision(kind, reason, candidate, passage))

    def decided(self, kind: DecisionKind) -> bool:
        return any(decision.kind is kind for decision in self.decisions)


def comparison(name: str, score: float, threshold: float) -> str:
    """A decision's reason, such as "IsSup 0.120 is below 0.25"."""
    return f"{name} {score:.3f} {'reaches' if score >= threshold else 'is below'} {threshold:g}"
