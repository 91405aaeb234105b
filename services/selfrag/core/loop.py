"""Self-RAG's segment-level beam search, as a pure function of the steps so far and a policy."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from selfrag.core.candidates import Proposals
from selfrag.core.evidence import Searches
from selfrag.core.paths import Path, rank, shared_prefix, support_outcome, tiers
from selfrag.core.plain import answer_plainly
from selfrag.core.plans import Plan, plan
from selfrag.core.policy import Policy, Strategy
from selfrag.core.run import PendingError, Run
from selfrag.core.steps import (
    AbstentionReason,
    CandidateKind,
    DecisionKind,
    Outcome,
    Release,
    Selection,
    Step,
    Verdict,
)

_NEAREST = 3
_ABSTENTIONS = {
    AbstentionReason.NO_PASSAGES: "the search found no passage",
    AbstentionReason.NOT_RELEVANT: "no passage is relevant",
    AbstentionReason.NOT_SUPPORTED: "no answer is supported",
    AbstentionReason.NOT_USEFUL: "no answer is useful",
}


def select(
    policy: Policy, steps: Iterable[Step], *, closed: bool = False, strategy: Strategy | None = None
) -> Selection:
    """Decide all that can be decided. More steps only ever add to the decisions and releases."""
    run = Run(policy, steps, closed=closed)
    try:
        verdict = answer_plainly(run) if strategy is Strategy.PLAIN else _answer(run)
    except PendingError as pending:
        return Selection(tuple(run.decisions), tuple(run.released), actions=pending.actions)
    return Selection(tuple(run.decisions), tuple(run.released), verdict=verdict)


def _answer(run: Run) -> Verdict:
    searches, opening = Searches(run, after=""), Proposals(run, Path())
    evidence = searches.evidence()
    best = _best_path(run, opening.attempt(plan(run, evidence, opening=True)) or opening.revise())
    for _ in range(run.policy.max_retries if evidence else 0):
        if best:
            break
        run.decide(DecisionKind.RETRY, "no answer survived, so the query is rewritten")
        best = _best_path(run, opening.attempt(plan(run, searches.search()[:1], opening=True)))

    retrieved = run.decided(DecisionKind.RETRIEVE)
    if best:
        _release(run, best)
        outcome = best.outcome(run.policy)
        run.decide(DecisionKind.FINISH, outcome.name.lower().replace("_", " "), candidate=best.tip)
        return Verdict(outcome, retrieved)
    if evidence is None or evidence:
        reason = AbstentionReason.NOT_SUPPORTED if opening.unsupported else AbstentionReason.NOT_USEFUL
    else:
        reason = AbstentionReason.NOT_RELEVANT if searches.seen else AbstentionReason.NO_PASSAGES
    run.decide(DecisionKind.ABSTAIN, _ABSTENTIONS[reason])
    return Verdict(Outcome.ABSTAINED, retrieved, reason, tuple(each.id for each in searches.seen[:_NEAREST]))


def _best_path(run: Run, openings: Sequence[Path]) -> Path | None:
    """Grow the openings a segment at a time. Finished paths stay in the beam and compete."""
    beams = _prune(run, _vote(run, openings) if run.closed else openings)
    while not all(path.finished for path in beams):
        # Released text is final, so it waits until it is useful and no abstention can follow.
        if (shared := shared_prefix(beams)).is_useful(run.policy):
            _release(run, shared)
        beams = _prune(run, [child for path in beams for child in _children(run, path)])
    return beams[0] if beams else None


def _children(run: Run, path: Path) -> list[Path]:
    if path.finished:
        return [path]
    last, proposals = path.segments[-1], Proposals(run, path)
    if last.kind is CandidateKind.QUOTE:
        run.decide(DecisionKind.CONTINUE, "the passage has more to quote", candidate=path.tip)
        plans = [Plan(CandidateKind.QUOTE, last.passages)]
    else:
        searches = Searches(run, path.tip, last.outlook)
        evidence = searches.evidence(last.passages)
        plans = [replace(each, continued=searches.continued) for each in plan(run, evidence, opening=False)]
    if children := proposals.attempt(plans) or proposals.revise():
        return children
    run.decide(DecisionKind.DROP, "no next segment survived, so the answer ends here", candidate=path.tip)
    if path.is_useful(run.policy):
        return [path.ended()]
    run.decide(DecisionKind.REJECT, "it ends before it is useful", candidate=path.tip)
    return []


def _vote(run: Run, ballots: Sequence[Path]) -> list[Path]:
    """Sum the scores for each choice, and keep the best candidate of the winner."""
    checked = rank(next(filter(None, tiers(ballots, run.policy)), []), run.policy)
    totals: dict[int | None, float] = defaultdict(float)
    for path, score in checked:
        totals[path.segments[0].candidate.choice] += score
    if not totals:
        return []
    winner = max(totals, key=totals.__getitem__)
    best = next(path for path, _ in checked if path.segments[0].candidate.choice == winner)
    tally = ", ".join(f"choice {choice} has {total:.2f}" for choice, total in totals.items())
    run.decide(DecisionKind.VOTE, tally, candidate=best.tip)
    return [best.ended()]


def _prune(run: Run, paths: Sequence[Path]) -> list[Path]:
    ranked, width = rank(paths, run.policy), run.policy.beam_width
    # With early stopping, a rival is kept only while the leader might yet come to nothing.
    if run.policy.early_stopping and ranked and ranked[0][0].is_useful(run.policy):
        width = 1
    if len(ranked) > 1:
        for place, (path, score) in enumerate(ranked, 1):
            kind = DecisionKind.KEEP if place <= width else DecisionKind.PRUNE
            run.decide(kind, f"score {score:.2f} ranks {place} of {len(ranked)}", candidate=path.tip)
    return [path for path, _ in ranked[:width]]


def _release(run: Run, path: Path) -> None:
    for segment in path.segments[len(run.released) :]:
        outcome = support_outcome(segment.support, run.policy)
        run.decide(DecisionKind.RELEASE, "every surviving path holds it", candidate=segment.candidate.id)
        run.released.append(Release(segment.candidate.id, segment.support or 0.0, outcome))
