"""One pass of the loop over what is known so far."""

from collections.abc import Iterable

from selfrag.core.policy import Policy
from selfrag.core.steps import Action, ActionKind, Decision, DecisionKind, Release, Step


class PendingError(Exception):
    """Ends a pass: the loop cannot go on until these actions are carried out."""

    def __init__(self, actions: Iterable[Action]) -> None:
        self.actions = tuple(actions)


class Run:
    """Lets the loop read as straight-line code while it does no I/O.

    Every pass starts from the beginning. It looks up the result of each action that it needs, and
    stops at the first that has none. Live traffic and replay therefore run the very same code.
    """

    def __init__(self, policy: Policy, steps: Iterable[Step], *, closed: bool) -> None:
        self.policy = policy
        self.closed = closed
        # It is the critics that pick a quote, and a closed question's answer is one of its choices.
        self.may_quote = policy.allow_quotes and policy.use_critics and not closed
        self.extractive = policy.extractive and self.may_quote
        self.drafts = policy.draft and policy.use_critics and not closed and not self.extractive
        self.decisions: list[Decision] = []
        self.released: list[Release] = []
        self._steps = {step.action: step for step in steps}

    def need(self, *actions: Action, meanwhile: Iterable[Action] = ()) -> list[Step]:
        """Return the actions' results. If they must be waited for, start the `meanwhile` ones too."""
        if any(action not in self._steps for action in actions):
            raise PendingError(
                each for each in dict.fromkeys((*actions, *meanwhile)) if each not in self._steps
            )
        return [self._steps[action] for action in actions]

    def given(self, action: Action) -> Step:
        """The result of an action that the gateway takes unasked where it applies, and else an empty one."""
        return self._steps.get(action, Step(action))

    def confidence(self, candidate_id: str, part: int = 0) -> float:
        """The probability that a candidate is right and whole, from the judgments of it so far."""
        [step] = self.need(Action(ActionKind.CONFIDENCE, candidate_id=candidate_id, part=part))
        return step.confidence or 0.0

    def decide(self, kind: DecisionKind, reason: str, *, candidate: str = "", passage: str = "") -> None:
        self.decisions.append(Decision(kind, reason, candidate, passage))

    def decided(self, kind: DecisionKind) -> bool:
        return any(decision.kind is kind for decision in self.decisions)


def against(name: str, score: float, threshold: float) -> str:
    """Word a comparison for a decision's reason."""
    return f"{name} {score:.3f} {'reaches' if score >= threshold else 'is below'} {threshold:g}"
