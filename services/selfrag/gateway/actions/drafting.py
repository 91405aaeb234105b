"""Takes a draft's next sentence, or has something written in the place of a failed one."""

from selfrag.gateway.actions.desk import Desk, costed
from selfrag.runtime.passages import punctuated
from selfrag.runtime.rpc import read_stream
from selfrag.v1.generation_pb2 import DraftRequest, RepairRequest
from selfrag.v1.trace_pb2 import Action, Candidate, Step

LEFT_OUT = "(left out)"
# A source's sentence stands for a failed one only if it has this share of that one's words.
_LEAST_COVERAGE = 0.6


async def next_sentence(desk: Desk, action: Action) -> Step:
    if not action.after:
        await desk.aclose()
        passages = desk.passages_of(action)
        # Earlier answers stay out of a prompt that holds passages, so that none passes for evidence.
        question = desk.question(action) if passages else desk.as_asked(action)
        request = DraftRequest(
            scope=desk.scope,
            question=question,
            passages=passages,
            max_new_tokens=desk.policy.max_draft_tokens,
        )
        desk.draft = read_stream(desk.peers.generation.Draft, request, "the generation service")
    assert desk.draft
    reply = await anext(desk.draft)
    return costed(Step(candidate=reply.sentence if reply.HasField("sentence") else None), reply.cost)


async def repair(desk: Desk, action: Action) -> Step:
    """The generator reads only the passages that come closest to the sentence."""
    cited = {hit.passage_id for step in desk.judgments(action.candidate_id) for hit in step.hits}
    reply = await desk.peers.generation.Repair(
        RepairRequest(
            scope=desk.scope,
            sentence=desk.written[action.candidate_id].candidate,
            passages=[passage for passage in desk.passages_of(action) if passage.id in cited],
            max_new_tokens=desk.policy.max_new_tokens,
        )
    )
    return costed(Step(candidate=reply.sentence if reply.HasField("sentence") else None), reply.cost)


async def source(desk: Desk, action: Action) -> Step:
    [judged] = desk.judgments(action.candidate_id)
    quoted = [citation for step in desk.written.values() for citation in step.citations]
    citations = [citation for citation in judged.citations if citation not in quoted]
    if not citations or judged.signals.get("cited_coverage", 0) < _LEAST_COVERAGE:
        return Step()
    lines = (line for c in citations for line in (*(punctuated(lead, ":") for lead in c.lead_ins), c.quote))
    text = " ".join(" ".join(dict.fromkeys(lines)).split())
    opening = desk.written[action.candidate_id].candidate.opening
    return Step(candidate=Candidate(text=text, opening=opening), citations=citations)


async def omission(desk: Desk, action: Action) -> Step:
    sentence = desk.written[action.candidate_id].candidate
    # A sentence that was never judged was left out for the answer's length.
    cut_short = not desk.judgments(sentence.id)
    return Step(candidate=Candidate(text=LEFT_OUT, opening=sentence.opening, cut_short=cut_short))
