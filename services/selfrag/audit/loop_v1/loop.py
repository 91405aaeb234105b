"""The loop, as a pure function of the steps so far and a policy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.extensions.plain_rag import plain_rag
from selfrag.algorithm.policy import Policy, Strategy
from selfrag.algorithm.run import PendingError, Run
from selfrag.algorithm.scores import CLEARLY_RELEVANT
from selfrag.algorithm.steps import AbstentionReason, DecisionKind, Outcome, Selection, Step, Verdict
from selfrag.audit.loop_v1.beam import beam_search, release
from selfrag.audit.loop_v1.candidates import CandidatePool
from selfrag.audit.loop_v1.context import with_context
from selfrag.audit.loop_v1.evidence import Searches
from selfrag.audit.loop_v1.hypotheses import Hypothesis
from selfrag.audit.loop_v1.instruct_rag import write_rationale
from selfrag.audit.loop_v1.memory import Memories
from selfrag.audit.loop_v1.plans import Plan, plan_candidates

_NEAREST_PASSAGES = 3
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
    if last_cited := memories.last_cited():
        initial = CandidatePool(run, Hypothesis()).generate(
            plan_candidates(run, last_cited, first_segment=True)
        )
        if best := beam_search(
            run, [hypothesis for hypothesis in initial if hypothesis.segments[0].is_sure(run.policy)]
        ):
            return replace(_finish(run, best), continued=True)
        run.decide(DecisionKind.SEARCH_AGAIN, "the last answer's evidence gives no sure answer")

    searches = Searches(run, after="", remembered=tuple(memories.sources))
    pool = CandidatePool(run, Hypothesis())
    evidence = searches.evidence()
    for initial in _first_segments(run, evidence, searches, pool, memories):
        if best := beam_search(run, initial):
            return _finish(run, best)
    return _abstain(run, searches, pool, tried=evidence is None or bool(evidence))


def _first_segments(
    run: Run,
    evidence: tuple[Passage, ...] | None,
    searches: Searches,
    pool: CandidatePool,
    memories: Memories,
) -> Iterator[list[Hypothesis]]:
    """Yield the candidates for the first segment, round after round, for as long as none gives an answer."""
    if evidence is None:
        yield pool.generate(memories.statements())
    yield pool.generate(plan_candidates(run, evidence, first_segment=True))
    if evidence is None:
        return
    hops = 0
    for joint in _hops(run, evidence, searches):
        hops += 1
        yield pool.generate([Plan(CandidateKind.JOINT, joint)])
    yield pool.deduce()
    yield pool.revise()
    # Each hop counts as one of the retries.
    for _ in range(run.policy.max_retries - hops if evidence else 0):
        run.decide(DecisionKind.RETRY, "no answer survived, so the query is rewritten")
        yield pool.generate(plan_candidates(run, searches.search()[:1], first_segment=True))
    yield pool.generate(memories.statements())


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
    searches = Searches(run, after="", remembered=tuple(Memories(run).sources))
    pool = CandidatePool(run, Hypothesis())
    run.decide(DecisionKind.RETRIEVE, "InstructRAG always retrieves")
    relevant = searches.search()
    # The model is shown the irrelevant passages too, since telling them apart is its job here.
    rationale, conclusions = write_rationale(run, searches.seen, relevant) if relevant else ((), [])
    if best := beam_search(run, pool.generate(conclusions) or pool.deduce()):
        return replace(_finish(run, best), rationale=rationale)
    return _abstain(run, searches, pool, tried=bool(relevant))


def _finish(run: Run, best: Hypothesis) -> Verdict:
    best = with_context(run, best)
    release(run, best)
    outcome = best.outcome(run.policy)
    run.decide(DecisionKind.FINISH, outcome.name.lower().replace("_", " "), candidate=best.last_id)
    return Verdict(outcome, run.decided(DecisionKind.RETRIEVE))


def _abstain(run: Run, searches: Searches, pool: CandidatePool, *, tried: bool) -> Verdict:
    if tried:
        reason = AbstentionReason.NOT_SUPPORTED if pool.unsupported else AbstentionReason.NOT_USEFUL
    else:
        reason = AbstentionReason.NOT_RELEVANT if searches.seen else AbstentionReason.NO_PASSAGES
    run.decide(DecisionKind.ABSTAIN, _ABSTENTIONS[reason])
    nearest = tuple(passage.id for passage in searches.seen[:_NEAREST_PASSAGES])
    return Verdict(Outcome.ABSTAINED, run.decided(DecisionKind.RETRIEVE), reason, nearest)
