"""How version 1 rated a segment. It had no confidence model, and judged each quote's IsUse."""

from selfrag.algorithm import hypotheses
from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.steps import Outcome

_SURE_UTILITY = 0.5


class Segment(hypotheses.Segment):
    @property
    def support(self) -> float | None:
        """The sentence that follows a fragment as its context is a quote too."""
        return 1.0 if self.kind is CandidateKind.CONTEXT else super().support

    def is_useful(self, policy: Policy) -> bool:
        """A quote counts only once its IsUse is judged."""
        unjudged_quote = self.kind is CandidateKind.QUOTE and self.scores.utility is None
        return not unjudged_quote and super().is_useful(policy)


def is_sure(segment: hypotheses.Segment, policy: Policy) -> bool:
    """Whether it is supported, and useful beyond much doubt."""
    return segment.outcome(policy) is Outcome.SUPPORTED and (segment.scores.utility or 0) >= _SURE_UTILITY
