"""Corrections: where a reviewer has written the answer to a question, that answer is given."""

from selfrag.algorithm.actions import ApplyReviews
from selfrag.algorithm.run import Run
from selfrag.algorithm.steps import DecisionKind, Outcome, Release, Verdict


def serve_correction(run: Run) -> Verdict | None:
    """No critic judges a correction, since a reviewer may know better than the documents."""
    if (correction := run.if_taken(ApplyReviews()).candidate) is None:
        return None
    run.decide(DecisionKind.RELEASE, "a reviewer wrote it for this question", candidate=correction.id)
    run.released.append(Release(correction.id, 0.0, Outcome.UNVERIFIED))
    run.decide(DecisionKind.FINISH, "reviewed", candidate=correction.id)
    return Verdict(Outcome.UNVERIFIED, retrieved=False)
