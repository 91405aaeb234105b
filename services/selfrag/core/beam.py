"""Self-RAG's segment-level beam search."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from selfrag.core.candidates import Proposals
from selfrag.core.evidence import Searches
from selfrag.core.paths import Path, rank, shared_prefix, tiers
from selfrag.core.plans import Plan, plan
from selfrag.core.run import Run
from selfrag.core.steps import CandidateKind, DecisionKind, Release


def best_path(run: Run, openings: Sequence[Path]) -> Path | None:
    """Grow the openings a segment at a time. Finished paths stay in the beam and compete."""
    beams = _prune(run, _vote(run, openings) if run.closed else openings)
    while not all(path.finished for path in beams):
        # Released text is final, so it waits until it is useful and no abstention can follow.
        if all(path.is_useful(run.policy) for path in beams):
            release(run, shared_prefix(beams))
        beams = _prune(run, [child for path in beams for child in _children(run, path)])
    return beams[0] if beams else None


def _children(run: Run, path: Path) -> list[Path]:
    if path.finished:
        return [path]
    last, proposals = path.segments[-1], Proposals(run, path)
    searches = Searches(run, path.tip, outlook=last.outlook)
    decision = searches.retrieve(last.passages)
    if decision is DecisionKind.NO_RETRIEVAL:
        plans = [Plan(CandidateKind.NO_RETRIEVAL)]
    elif decision is DecisionKind.CONTINUE:
        plans = [replace(each, continued=True) for each in plan(run.policy, last.passages)]
    else:
        plans = plan(run.policy, searches.relevant())
    if children := proposals.attempt(plans) or proposals.revise():
        return children
    run.decide(DecisionKind.DROP, "no next segment survived, so the answer ends here", candidate=path.tip)
    if path.is_useful(run.policy):
        return [path.ended()]
    run.decide(DecisionKind.REJECT, "it ends before it is useful", candidate=path.tip)
    return []


def _vote(run: Run, ballots: Sequence[Path]) -> list[Path]:
    """Sum the scores for each choice, and keep the best candidate of the winner."""
    useful = [path for path in ballots if path.is_useful(run.policy)]
    checked = rank(next(filter(None, tiers(useful, run.policy)), []), run.policy)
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
    if len(paths) < 2:
        return list(paths)
    ranked, width = rank(paths, run.policy), run.policy.beam_width
    # With early stopping, a rival is kept only while the leader might yet come to nothing.
    if run.policy.early_stopping and ranked[0][0].is_useful(run.policy):
        width = 1
    for place, (path, score) in enumerate(ranked, 1):
        kind = DecisionKind.KEEP if place <= width else DecisionKind.PRUNE
        run.decide(kind, f"score {score:.2f} ranks {place} of {len(ranked)}", candidate=path.tip)
    return [path for path, _ in ranked[:width]]


def release(run: Run, path: Path) -> None:
    for segment in path.segments[len(run.released) :]:
        outcome = segment.outcome(run.policy)
        run.decide(DecisionKind.RELEASE, "every surviving path holds it", candidate=segment.candidate.id)
        run.released.append(Release(segment.candidate.id, segment.support or 0.0, outcome))
