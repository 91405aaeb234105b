"""Takes a draft's next sentence, or has something written in the place of a failed one."""

from selfrag.algorithm.actions import Generate
from selfrag.gateway.actions.state import RequestState, with_cost
from selfrag.runtime.rpc import read_stream
from selfrag.text.passages import punctuated
from selfrag.v1.generation_pb2 import DraftRequest, RepairRequest
from selfrag.v1.trace_pb2 import Candidate, Step

LEFT_OUT = "(left out)"


async def next_sentence(state: RequestState, action: Generate) -> Step:
    if not action.after:
        await state.aclose()
        passages = state.get_passages(action.passage_ids)
        # Earlier answers stay out of a prompt that holds passages, so none can be taken for evidence.
        question = state.question(action.part) if passages else state.question_with_history(action.part)
        request = DraftRequest(
            scope=state.scope,
            question=question,
            passages=passages,
            max_new_tokens=state.policy.max_draft_tokens,
        )
        state.draft = read_stream(state.peers.generation.Draft, request, "the generation service")
    assert state.draft
    reply = await anext(state.draft)
    return with_cost(Step(candidate=reply.sentence if reply.HasField("sentence") else None), reply.cost)


async def repair(state: RequestState, action: Generate) -> Step:
    """The generator reads only the passages that come closest to the sentence."""
    cited = {hit.passage_id for step in state.judgments(action.candidate_id) for hit in step.hits}
    reply = await state.peers.generation.Repair(
        RepairRequest(
            scope=state.scope,
            sentence=state.written[action.candidate_id].candidate,
            passages=[passage for passage in state.get_passages(action.passage_ids) if passage.id in cited],
            max_new_tokens=state.policy.max_new_tokens,
        )
    )
    return with_cost(Step(candidate=reply.sentence if reply.HasField("sentence") else None), reply.cost)


async def source(state: RequestState, action: Generate) -> Step:
    """The sentences that the support critic cited for a failed one, unless the answer has them already."""
    [judged] = state.judgments(action.candidate_id)
    quoted = [citation for step in state.written.values() for citation in step.citations]
    citations = [citation for citation in judged.citations if citation not in quoted]
    if not citations:
        return Step()
    lines = (line for c in citations for line in (*(punctuated(lead, ":") for lead in c.lead_ins), c.quote))
    text = " ".join(" ".join(dict.fromkeys(lines)).split())
    opening = state.written[action.candidate_id].candidate.opening
    return Step(candidate=Candidate(text=text, opening=opening), citations=citations)


async def omission(state: RequestState, action: Generate) -> Step:
    sentence = state.written[action.candidate_id].candidate
    # A sentence that was never judged was left out for the answer's length.
    cut_short = not state.judgments(sentence.id)
    return Step(candidate=Candidate(text=LEFT_OUT, opening=sentence.opening, cut_short=cut_short))
