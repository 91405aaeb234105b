"""InstructRAG (Wei et al., 2024): the model explains how the passages give the answer, and then gives it."""

from collections.abc import Sequence

from selfrag.algorithm.actions import CandidateKind, Generate, JudgeSupport
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.run import Run, comparison
from selfrag.algorithm.scores import support_score
from selfrag.algorithm.steps import DecisionKind, Outcome, Release
from selfrag.audit.loop_v1.hypotheses import support_outcome
from selfrag.audit.loop_v1.plans import Plan


def write_rationale(
    run: Run, passages: Sequence[Passage], relevant: tuple[Passage, ...]
) -> tuple[tuple[Release, ...], list[Plan]]:
    """Return the rationale with each sentence judged, and the candidate that concludes it.

    No sentence is dropped, since a reader should see the reasoning as it was. Each is marked instead.
    """
    ids, own = tuple(passage.id for passage in passages), not run.policy.use_critics
    [written] = run.need(Generate(passage_ids=ids, candidate_kind=CandidateKind.RATIONALE))
    if written.candidate is None:
        run.decide(DecisionKind.REJECT, "the model gave no rationale")
        return (), []
    rationale = []
    ids = tuple(sentence.id for sentence in written.sentences)
    actions = [JudgeSupport(candidate_id=sentence, generator=own) for sentence in ids]
    for sentence, step in zip(ids, run.need(*actions), strict=True):
        support = support_score(step.reflections)
        outcome = support_outcome(support, run.policy)
        reason = (
            "IsSup was not judged"
            if support is None
            else comparison("IsSup", support, run.policy.min_support)
        )
        kind = DecisionKind.REJECT if outcome is Outcome.UNSUPPORTED else DecisionKind.ACCEPT
        run.decide(kind, reason, candidate=sentence)
        rationale.append(Release(sentence, support or 0.0, outcome))
    return tuple(rationale), [Plan(CandidateKind.CONCLUSION, relevant, written.candidate.id)]
