"""Version 1's searches, which skipped the passages that were far less relevant than the best."""

from selfrag.algorithm import evidence
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.steps import DecisionKind

# With early stopping, a passage is skipped if its IsRel is below this share of the best one's.
_MIN_SHARE_OF_BEST = 0.1


class Searches(evidence.Searches):
    continued = False

    def evidence(self, current: tuple[Passage, ...] = ()) -> tuple[Passage, ...] | None:
        """Return the relevant passages, best first, or None for a segment without retrieval."""
        kind = self.decide_retrieve(current)
        if kind is DecisionKind.NO_RETRIEVAL:
            return None
        self.continued = kind is DecisionKind.CONTINUE
        return current if self.continued else self.search_until_relevant()

    def search(self) -> tuple[Passage, ...]:
        relevant = super().search()
        if self._run.policy.early_stopping and relevant:
            minimum = _MIN_SHARE_OF_BEST * (self.seen[0].relevance or 0)
            relevant = tuple(passage for passage in relevant if (passage.relevance or 0) >= minimum)
        return relevant
