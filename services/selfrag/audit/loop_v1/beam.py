"""Self-RAG's segment-level beam search."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.run import Run
from selfrag.algorithm.steps import DecisionKind, Release
from selfrag.audit.loop_v1.candidates import Proposals
from selfrag.audit.loop_v1.evidence import Searches
from selfrag.audit.loop_v1.paths import Path, rank, shared_prefix, tiers
from selfrag.audit.loop_v1.plans import Plan, plan


def best_path(run: Run, openings: Sequence[Path]) -> Path | None:
    """Grow the openings a segment at a time. Finished paths stay in the beam and compete."""
    beams = _prune(run, _vote(run, openings) if run.multiple_choice else openings)
    while not all(path.finished for path in beams):
        # Released text is final, so it waits until it is useful and no abstention can follow.
        if (shared := shared_prefix(beams)).is_useful(run.policy):
            release(run, shared)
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


def release(run: Run, path: Path) -> None:
    for segment in path.segments[len(run.released) :]:
        outcome = segment.outcome(run.policy)
        run.decide(DecisionKind.RELEASE, "every surviving path holds it", candidate=segment.candidate.id)
        run.released.append(Release(segment.candidate.id, segment.support or 0.0, outcome))
