"""The loop, as a pure function of the steps so far and a policy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.extensions.plain_rag import plain_rag
from selfrag.algorithm.policy import Policy, Strategy
from selfrag.algorithm.run import PendingError, Run
from selfrag.algorithm.scores import CLEARLY_RELEVANT
from selfrag.algorithm.steps import AbstentionReason, DecisionKind, Outcome, Selection, Step, Verdict
from selfrag.audit.loop_v1.beam import best_path, release
from selfrag.audit.loop_v1.candidates import Proposals
from selfrag.audit.loop_v1.context import with_context
from selfrag.audit.loop_v1.evidence import Passage, Searches
from selfrag.audit.loop_v1.instruct import explain
from selfrag.audit.loop_v1.memories import Memories
from selfrag.audit.loop_v1.paths import Path
from selfrag.audit.loop_v1.plans import Plan, plan

_NEAREST = 3
_ABSTENTIONS = {
    AbstentionReason.NO_PASSAGES: "the search found no passage",
    AbstentionReason.NOT_RELEVANT: "no passage is relevant",
    AbstentionReason.NOT_SUPPORTED: "no answer is supported",
    AbstentionReason.NOT_USEFUL: "no answer is useful",
}


def select(
    policy: Policy, steps: Iterable[Step], *, multiple_choice: bool = False, strategy: Strategy | None = None
) -> Selection:
    """Decide all that can be decided. More steps only ever add to the decisions and releases."""
    run = Run(policy, steps, multiple_choice=multiple_choice)
    strategies = {Strategy.PLAIN: plain_rag, Strategy.INSTRUCT_RAG: _instruct_rag}
    try:
        verdict = strategies.get(strategy or Strategy.SELF_RAG, _self_rag)(run)
    except PendingError as pending:
        return Selection(tuple(run.decisions), tuple(run.released), actions=pending.actions)
    return Selection(tuple(run.decisions), tuple(run.released), verdict=verdict)


def _self_rag(run: Run) -> Verdict:
    memories = Memories(run)
    if in_hand := memories.in_hand():
        openings = Proposals(run, Path()).attempt(plan(run, in_hand, opening=True))
        if best := best_path(run, [path for path in openings if path.segments[0].is_sure(run.policy)]):
            return replace(_finish(run, best), continued=True)
        run.decide(DecisionKind.SEARCH_AGAIN, "the last answer's evidence gives no sure answer")

    searches, opening = Searches(run, after="", remembered=tuple(memories.sources)), Proposals(run, Path())
    evidence = searches.evidence()
    for openings in _openings(run, evidence, searches, opening, memories):
        if best := best_path(run, openings):
            return _finish(run, best)
    return _abstain(run, searches, opening, tried=evidence is None or bool(evidence))


def _openings(
    run: Run, evidence: tuple[Passage, ...] | None, searches: Searches, opening: Proposals, memories: Memories
) -> Iterator[list[Path]]:
    """Yield the candidates for the first segment, round after round, for as long as none gives an answer."""
    if evidence is None:
        yield opening.attempt(memories.statements())
    yield opening.attempt(plan(run, evidence, opening=True))
    if evidence is None:
        return
    hops = 0
    for joint in _hops(run, evidence, searches):
        hops += 1
        yield opening.attempt([Plan(CandidateKind.JOINT, joint)])
    yield opening.infer()
    yield opening.revise()
    # A hop was a fresh attempt too.
    for _ in range(run.policy.max_retries - hops if evidence else 0):
        run.decide(DecisionKind.RETRY, "no answer survived, so the query is rewritten")
        yield opening.attempt(plan(run, searches.search()[:1], opening=True))
    yield opening.attempt(memories.statements())


def _hops(run: Run, evidence: tuple[Passage, ...], searches: Searches) -> Iterator[tuple[Passage, ...]]:
    """Yield the passages to read together after each hop: the chain so far, and the best that it led to."""
    # A hop starts from a passage that is about the question, even if it does not answer it.
    if not evidence or (evidence[0].relevance or 0) < CLEARLY_RELEVANT or run.policy.joint_passages < 2:
        return
    chain = evidence[:1]
    for _ in range(run.policy.max_hops):
        run.decide(DecisionKind.HOP, "the evidence is not enough, so the next query is formed from it")
        if not (further := searches.hop(chain)):
            return
        yield (*chain, *further)[: max(run.policy.joint_passages, len(chain) + 1)]
        chain += further[:1]


def _instruct_rag(run: Run) -> Verdict:
    searches, opening = (
        Searches(run, after="", remembered=tuple(Memories(run).sources)),
        Proposals(run, Path()),
    )
    run.decide(DecisionKind.RETRIEVE, "InstructRAG always retrieves")
    relevant = searches.search()
    # The model is shown the irrelevant passages too, since telling them apart is its job here.
    rationale, conclusions = explain(run, searches.seen, relevant) if relevant else ((), [])
    if best := best_path(run, opening.attempt(conclusions) or opening.infer()):
        return replace(_finish(run, best), rationale=rationale)
    return _abstain(run, searches, opening, tried=bool(relevant))


def _finish(run: Run, best: Path) -> Verdict:
    best = with_context(run, best)
    release(run, best)
    outcome = best.outcome(run.policy)
    run.decide(DecisionKind.FINISH, outcome.name.lower().replace("_", " "), candidate=best.tip)
    return Verdict(outcome, run.decided(DecisionKind.RETRIEVE))


def _abstain(run: Run, searches: Searches, opening: Proposals, *, tried: bool) -> Verdict:
    if tried:
        reason = AbstentionReason.NOT_SUPPORTED if opening.unsupported else AbstentionReason.NOT_USEFUL
    else:
        reason = AbstentionReason.NOT_RELEVANT if searches.seen else AbstentionReason.NO_PASSAGES
    run.decide(DecisionKind.ABSTAIN, _ABSTENTIONS[reason])
    nearest = tuple(each.id for each in searches.seen[:_NEAREST])
    return Verdict(Outcome.ABSTAINED, run.decided(DecisionKind.RETRIEVE), reason, nearest)
