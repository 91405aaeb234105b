"""The Self-RAG loop, as a pure function from the steps so far and a policy to what happens next.

`select` is the entry point, and `_answer` has the outline of the paper's algorithm. The code reads as
if it called models, but `Run.need` only looks results up; run.py explains how.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from selfrag.algorithm.actions import CandidateKind
from selfrag.algorithm.beam import beam_search, release
from selfrag.algorithm.candidates import CandidatePool
from selfrag.algorithm.evidence import Passage, Searches
from selfrag.algorithm.extensions.conflicts import with_conflict
from selfrag.algorithm.extensions.corrections import serve_correction
from selfrag.algorithm.extensions.deductions import deduce
from selfrag.algorithm.extensions.drafts import Draft, draft
from selfrag.algorithm.extensions.extracts import extract, quote
from selfrag.algorithm.extensions.forms import Part, classify, reply_to_small_talk, split
from selfrag.algorithm.extensions.hops import hop_rounds
from selfrag.algorithm.extensions.instruct_rag import write_rationale
from selfrag.algorithm.extensions.memory import Memories
from selfrag.algorithm.extensions.plain_rag import plain_rag
from selfrag.algorithm.hypotheses import Hypothesis
from selfrag.algorithm.plans import Plan, plan_candidates
from selfrag.algorithm.policy import Policy, Strategy
from selfrag.algorithm.run import PendingError, Run
from selfrag.algorithm.steps import AbstentionReason, DecisionKind, Outcome, Selection, Step, Verdict

VERSION = 2
"""Each request records it. Raise it, and freeze the old loop, when the same steps would end otherwise."""

_NEAREST_PASSAGES = 3
_ABSTENTIONS = {
    AbstentionReason.NO_PASSAGES: "the search found no passage",
    AbstentionReason.NOT_RELEVANT: "no passage is relevant",
    AbstentionReason.NOT_SUPPORTED: "no answer is supported",
    AbstentionReason.NOT_USEFUL: "no answer is likely enough to be right",
    AbstentionReason.REJECTED: "a reviewer rejected the answer, and no other was found",
}


def select(
    policy: Policy, steps: Iterable[Step], *, multiple_choice: bool = False, strategy: Strategy | None = None
) -> Selection:
    """Decide all that can be decided. More steps only ever add to the decisions and releases."""
    run = Run(policy, steps, multiple_choice=multiple_choice)
    strategies = {Strategy.PLAIN: plain_rag, Strategy.INSTRUCT_RAG: _instruct_rag}
    try:
        verdict = serve_correction(run) or strategies.get(strategy or Strategy.SELF_RAG, _self_rag)(run)
    except PendingError as pending:
        return Selection(tuple(run.decisions), tuple(run.released), actions=pending.actions)
    return Selection(tuple(run.decisions), tuple(run.released), verdict=verdict)


def _self_rag(run: Run) -> Verdict:
    """Answer each part of the question, and join the answers."""
    question = classify(run)
    if reply := reply_to_small_talk(run, question):
        return _finish(run, reply, question)
    memories = Memories(run)
    # A follow-up is first tried on the last answer's passages. A draft is released as it is written, so
    # it cannot be tried and then discarded.
    if not run.drafts and (cited := memories.last_cited()):
        accepted = next(_candidates(run, CandidatePool(run, part=question), cited))
        if best := beam_search(run, [answer for answer in accepted if answer.is_sure(run.policy)]):
            return replace(_finish(run, best, question), continued=True)
        run.decide(DecisionKind.SEARCH_AGAIN, "the last answer's evidence gives no sure answer")

    answer, found, unanswered, failures = Hypothesis(), [], [], []
    for part in split(run, question):
        searches = Searches(run, part=part.number, remembered=tuple(memories.sources))
        pool = CandidatePool(run, part=replace(part, after=answer.last_id))
        if best := _answer(run, searches, pool, memories):
            answer = answer.followed_by(best)
            found += searches.seen
        else:
            unanswered.append(part.number)
            failures.append((searches, pool))
    if not answer.segments:
        return replace(_abstain(run, *failures[0]), form=question.form)
    answer = with_conflict(run, answer, found)
    # Confidence is the probability of being right and whole, and this answer lacks a part.
    answer = replace(answer, confidence=0.0) if unanswered else answer
    return replace(_finish(run, answer, question), unanswered=tuple(unanswered))


def _answer(run: Run, searches: Searches, pool: CandidatePool, memories: Memories) -> Hypothesis | None:
    """Answer one question as Self-RAG does (Asai et al., 2023, algorithm 1), or return None."""
    # Retrieve: does the question need documents?
    if searches.decide_retrieve() is DecisionKind.NO_RETRIEVAL:
        from_user = beam_search(run, pool.generate(memories.statements()))
        return from_user or beam_search(run, _without_retrieval(run, pool))
    # IsRel: keep the relevant passages of the first search, and then of each further one.
    for passages in _search_rounds(run, searches):
        # IsSup and IsUse: write candidates from the passages, and keep those that pass.
        for accepted in _candidates(run, pool, passages):
            # Select: rank them, and extend the best a segment at a time.
            if best := beam_search(run, accepted):
                return best
    return beam_search(run, pool.generate(memories.statements()))


def _search_rounds(run: Run, searches: Searches) -> Iterator[tuple[Passage, ...]]:
    """Yield the relevant passages, and then other ones for as long as the caller finds no answer."""
    relevant = searches.search_until_relevant()
    yield relevant
    retries = run.policy.max_retries if relevant else 0
    for passages in hop_rounds(run, relevant, searches.part):
        yield passages
        retries -= 1
    for _ in range(retries):
        run.decide(DecisionKind.RETRY, "no answer survived, so the query is rewritten")
        yield searches.search()[:1]


def _candidates(run: Run, pool: CandidatePool, passages: tuple[Passage, ...]) -> Iterator[list[Hypothesis]]:
    """Yield the candidates that pass, a batch at a time. A later batch is tried only if need be."""
    policy = run.policy
    if run.extractive:
        yield extract(run, pool, passages)
        if policy.allow_unverified:
            # One sentence, since a longer answer to one part would be released ahead of earlier parts.
            yield [answer.ended() for answer in _without_retrieval(run, pool) if answer.is_useful(policy)]
    elif run.drafts:
        written = draft(run, passages) if passages else Draft(None)
        if written.answer:
            yield [written.answer]
        # If the model says that the passages hold no answer, a quote of them does not overrule it.
        if not written.refused:
            yield quote(run, pool.part, passages)
        if policy.allow_unverified:
            yield _without_retrieval(run, pool)
    else:
        yield pool.generate(plan_candidates(policy, passages))
        yield deduce(run, pool)
        yield pool.revise()
        yield quote(run, pool.part, passages)


def _without_retrieval(run: Run, pool: CandidatePool) -> list[Hypothesis]:
    if run.drafts:
        answer = draft(run, ()).answer
        return [answer] if answer else []
    return pool.generate([Plan(CandidateKind.NO_RETRIEVAL)])


def _instruct_rag(run: Run) -> Verdict:
    searches, pool = Searches(run, remembered=tuple(Memories(run).sources)), CandidatePool(run)
    run.decide(DecisionKind.RETRIEVE, "InstructRAG always retrieves")
    relevant = searches.search()
    # The model is shown the irrelevant passages too, since telling them apart is its job here.
    rationale, conclusions = write_rationale(run, searches.seen, relevant) if relevant else ((), [])
    if best := beam_search(run, pool.generate(conclusions) or deduce(run, pool)):
        return replace(_finish(run, best, Part()), rationale=rationale)
    return _abstain(run, searches, pool)


def _finish(run: Run, best: Hypothesis, question: Part) -> Verdict:
    release(run, best)
    outcome = best.outcome(run.policy)
    run.decide(DecisionKind.FINISH, outcome.name.lower().replace("_", " "), candidate=best.last_id)
    return Verdict(
        outcome, run.decided(DecisionKind.RETRIEVE), confidence=best.confidence, form=question.form
    )


def _abstain(run: Run, searches: Searches, pool: CandidatePool) -> Verdict:
    if run.met_overruled:
        reason = AbstentionReason.REJECTED
    elif searches.found_relevant or not run.decided(DecisionKind.RETRIEVE):
        unsupported = pool.unsupported and not run.extractive
        reason = AbstentionReason.NOT_SUPPORTED if unsupported else AbstentionReason.NOT_USEFUL
    else:
        reason = AbstentionReason.NOT_RELEVANT if searches.seen else AbstentionReason.NO_PASSAGES
    run.decide(DecisionKind.ABSTAIN, _ABSTENTIONS[reason])
    nearest = tuple(passage.id for passage in searches.seen[:_NEAREST_PASSAGES])
    return Verdict(Outcome.ABSTAINED, run.decided(DecisionKind.RETRIEVE), reason, nearest)
