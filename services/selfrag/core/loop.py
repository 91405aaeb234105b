"""The loop, as a pure function of the steps so far and a policy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from selfrag.core.beam import best_path, release
from selfrag.core.candidates import Proposals
from selfrag.core.drafts import Draft, draft
from selfrag.core.evidence import Passage, Searches
from selfrag.core.extracts import extract, quote
from selfrag.core.instruct import explain
from selfrag.core.memories import Memories
from selfrag.core.paths import Path
from selfrag.core.plain import answer_plainly
from selfrag.core.plans import Plan, plan
from selfrag.core.policy import Policy, Strategy
from selfrag.core.questions import Part, classify, reply_to_small_talk, split
from selfrag.core.run import PendingError, Run
from selfrag.core.steps import (
    AbstentionReason,
    CandidateKind,
    DecisionKind,
    Outcome,
    Selection,
    Step,
    Verdict,
)

VERSION = 2
"""Each request records it. Raise it, and freeze the old loop, when the same steps would end otherwise."""

_NEAREST = 3
_ABSTENTIONS = {
    AbstentionReason.NO_PASSAGES: "the search found no passage",
    AbstentionReason.NOT_RELEVANT: "no passage is relevant",
    AbstentionReason.NOT_SUPPORTED: "no answer is supported",
    AbstentionReason.NOT_USEFUL: "no answer is likely enough to be right",
}


def select(
    policy: Policy, steps: Iterable[Step], *, closed: bool = False, strategy: Strategy | None = None
) -> Selection:
    """Decide all that can be decided. More steps only ever add to the decisions and releases."""
    run = Run(policy, steps, closed=closed)
    strategies = {Strategy.PLAIN: answer_plainly, Strategy.INSTRUCT_RAG: _instruct_rag}
    try:
        verdict = strategies.get(strategy or Strategy.SELF_RAG, _self_rag)(run)
    except PendingError as pending:
        return Selection(tuple(run.decisions), tuple(run.released), actions=pending.actions)
    return Selection(tuple(run.decisions), tuple(run.released), verdict=verdict)


def _answer(run: Run, searches: Searches, proposals: Proposals, memories: Memories) -> Path | None:
    """Answer one question as Self-RAG does (Asai et al., 2023, algorithm 1), or return None."""
    # Retrieve.
    if searches.retrieve() is DecisionKind.NO_RETRIEVAL:
        told = best_path(run, proposals.attempt(memories.statements()))
        return told or best_path(run, _unaided(run, proposals))
    # IsRel, for the first search and then for each further one.
    for passages in searches.rounds():
        # Generate, and judge each candidate's IsSup, IsUse and confidence.
        for accepted in _candidates(run, proposals, passages):
            # Select.
            if best := best_path(run, accepted):
                return best
    return best_path(run, proposals.attempt(memories.statements()))


def _candidates(run: Run, proposals: Proposals, passages: tuple[Passage, ...]) -> Iterator[list[Path]]:
    """Yield the candidates that pass, a batch at a time. A later batch is tried only if need be."""
    if run.extractive:
        yield extract(run, proposals, passages)
        unverified = proposals.attempt([Plan(CandidateKind.NO_RETRIEVAL)] * run.policy.allow_unverified)
        # One sentence, since a longer answer to one part would be released ahead of the parts before it.
        yield [path.ended() for path in unverified if path.is_useful(run.policy)]
        return
    if run.drafts:
        written = draft(run, passages) if passages else Draft(None)
        yield [written.answer] if written.answer else []
        # A model that found no answer in the passages is not overruled by a quote of them.
        yield [] if written.refused else quote(run, proposals.part, passages)
        yield _unaided(run, proposals) if run.policy.allow_unverified else []
        return
    yield proposals.attempt(plan(run.policy, passages))
    yield proposals.infer()
    yield proposals.revise()
    yield quote(run, proposals.part, passages)


def _unaided(run: Run, proposals: Proposals) -> list[Path]:
    if run.drafts:
        return list(filter(None, [draft(run, ()).answer]))
    return proposals.attempt([Plan(CandidateKind.NO_RETRIEVAL)])


def _self_rag(run: Run) -> Verdict:
    question = classify(run)
    if reply := reply_to_small_talk(run, question):
        return _finish(run, reply, question)
    memories = Memories(run)
    # A draft is released as it is written, so it cannot be tried and then set aside.
    if not run.drafts and (in_hand := memories.in_hand()):
        accepted = next(_candidates(run, Proposals(run, Path(), question), in_hand))
        if best := best_path(run, [path for path in accepted if path.is_sure(run.policy)]):
            return replace(_finish(run, best, question), continued=True)
        run.decide(DecisionKind.SEARCH_AGAIN, "the last answer's evidence gives no sure answer")

    answer, unanswered, failures = Path(), [], []
    for part in split(run, question):
        searches = Searches(run, part=part.number, remembered=tuple(memories.sources))
        proposals = Proposals(run, Path(), replace(part, earlier=answer.tip))
        if best := _answer(run, searches, proposals, memories):
            answer = answer.joined(best)
        else:
            unanswered.append(part.number)
            failures.append((searches, proposals))
    if not answer.segments:
        return replace(_abstain(run, *failures[0]), form=question.form)
    # An answer that lacks a part is known not to be whole.
    whole = replace(answer, confidence=0.0) if unanswered else answer
    return replace(_finish(run, whole, question), unanswered=tuple(unanswered))


def _instruct_rag(run: Run) -> Verdict:
    searches, proposals = Searches(run, remembered=tuple(Memories(run).sources)), Proposals(run, Path())
    run.decide(DecisionKind.RETRIEVE, "InstructRAG always retrieves")
    relevant = searches.search()
    # The model is shown the irrelevant passages too, since telling them apart is its job here.
    rationale, conclusions = explain(run, searches.seen, relevant) if relevant else ((), [])
    if best := best_path(run, proposals.attempt(conclusions) or proposals.infer()):
        return replace(_finish(run, best, Part()), rationale=rationale)
    return _abstain(run, searches, proposals)


def _finish(run: Run, best: Path, question: Part) -> Verdict:
    release(run, best)
    outcome = best.outcome(run.policy)
    run.decide(DecisionKind.FINISH, outcome.name.lower().replace("_", " "), candidate=best.tip)
    return Verdict(
        outcome, run.decided(DecisionKind.RETRIEVE), confidence=best.confidence, form=question.form
    )


def _abstain(run: Run, searches: Searches, proposals: Proposals) -> Verdict:
    if searches.found_relevant or not run.decided(DecisionKind.RETRIEVE):
        unsupported = proposals.unsupported and not run.extractive
        reason = AbstentionReason.NOT_SUPPORTED if unsupported else AbstentionReason.NOT_USEFUL
    else:
        reason = AbstentionReason.NOT_RELEVANT if searches.seen else AbstentionReason.NO_PASSAGES
    run.decide(DecisionKind.ABSTAIN, _ABSTENTIONS[reason])
    nearest = tuple(passage.id for passage in searches.seen[:_NEAREST])
    return Verdict(Outcome.ABSTAINED, run.decided(DecisionKind.RETRIEVE), reason, nearest)
