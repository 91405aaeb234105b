"""The loop, as a pure function of the steps so far and a policy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.beam import release
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.extensions.hops import hop_rounds
from selfrag.algorithm.extensions.instruct_rag import write_rationale
from selfrag.algorithm.extensions.memory import Memories
from selfrag.algorithm.extensions.plain_rag import plain_rag
from selfrag.algorithm.hypotheses import Hypothesis
from selfrag.algorithm.plans import Plan
from selfrag.algorithm.policy import Policy, Strategy
from selfrag.algorithm.run import PendingError, Run
from selfrag.algorithm.steps import AbstentionReason, DecisionKind, Outcome, Selection, Step, Verdict
from selfrag.audit.loop_v1.beam import beam_search
from selfrag.audit.loop_v1.candidates import CandidatePool
from selfrag.audit.loop_v1.context import with_context
from selfrag.audit.loop_v1.evidence import Searches
from selfrag.audit.loop_v1.plans import plan_candidates
from selfrag.audit.loop_v1.segments import is_sure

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
    # Any relevant passage overruled the Retrieve judges, before that had a threshold of its own.
    run = Run(replace(policy, overrule_threshold=0), steps, multiple_choice=multiple_choice)
    strategies = {Strategy.PLAIN: plain_rag, Strategy.INSTRUCT_RAG: _instruct_rag}
    try:
        verdict = strategies.get(strategy or Strategy.SELF_RAG, _self_rag)(run)
    except PendingError as pending:
        return Selection(tuple(run.decisions), tuple(run.released), actions=pending.actions)
    return Selection(tuple(run.decisions), tuple(run.released), verdict=verdict)


def _self_rag(run: Run) -> Verdict:
    memories = Memories(run)
    if last_cited := memories.last_cited():
        initial = CandidatePool(run).generate(plan_candidates(run, last_cited, first_segment=True))
        sure = [hypothesis for hypothesis in initial if is_sure(hypothesis.segments[0], run.policy)]
        if best := beam_search(run, sure):
            return replace(_finish(run, best), continued=True)
        run.decide(DecisionKind.SEARCH_AGAIN, "the last answer's evidence gives no sure answer")

    searches = Searches(run, remembered=tuple(memories.sources))
    pool = CandidatePool(run)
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
    for joint in hop_rounds(run, evidence, part=0):
        hops += 1
        yield pool.generate([Plan(CandidateKind.JOINT, joint)])
    yield pool.deduce()
    yield pool.revise()
    # Each hop counts as one of the retries.
    for _ in range(run.policy.max_retries - hops if evidence else 0):
        run.decide(DecisionKind.RETRY, "no answer survived, so the query is rewritten")
        yield pool.generate(plan_candidates(run, searches.search()[:1], first_segment=True))
    yield pool.generate(memories.statements())


def _instruct_rag(run: Run) -> Verdict:
    searches = Searches(run, remembered=tuple(Memories(run).sources))
    pool = CandidatePool(run)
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
