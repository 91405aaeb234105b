"""Has one candidate written, or quoted."""

from selfrag.algorithm.actions import CandidateKind, Generate, Quote, Reply, WriteVerdict
from selfrag.algorithm.codec import decode, encode_enum
from selfrag.algorithm.extensions.instruct_prompts import RATIONALE_SEGMENTS
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import relevance_score
from selfrag.algorithm.tokens import Form
from selfrag.gateway.actions import drafting
from selfrag.gateway.actions.state import RequestState, with_cost
from selfrag.text.sentences import with_question
from selfrag.v1 import critique_pb2 as critique
from selfrag.v1 import generation_pb2 as generation
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.passage_pb2 import Citation, Passage
from selfrag.v1.reflection_pb2 import GROUP_IS_USE
from selfrag.v1.retrieval_pb2 import SurroundRequest
from selfrag.v1.trace_pb2 import Candidate, Step

_REPLIES = {
    Form.GREETING: "Hello. Ask me a question, and I will answer it from the documents.",
    Form.THANKS: "You are welcome.",
}


async def generate(state: RequestState, action: Generate) -> Step:
    before = state.written[action.candidate_id].candidate if action.candidate_id else Candidate()
    match action.candidate_kind:
        case CandidateKind.DRAFT:
            return await drafting.next_sentence(state, action)
        case CandidateKind.REPAIR:
            return await drafting.repair(state, action)
        case CandidateKind.SOURCE:
            return await drafting.source(state, action)
        case CandidateKind.OMISSION:
            return await drafting.omission(state, action)
        case CandidateKind.RATIONALE:
            return await _explain(state, action)
        case CandidateKind.CONCLUSION:
            return await _conclude(state, action)
        case CandidateKind.PASSAGE | CandidateKind.JOINT if action.candidate_id:
            quoted = state.quote_citations(action.candidate_id)
            return await _write(
                state, action, [_cut(p, quoted) for p in state.get_passages(action.passage_ids)]
            )
        case _:
            return await _write(
                state, action, state.get_passages(action.passage_ids), rejected=before.draft or before.text
            )


def _cut(passage: Passage, quoted: list[Citation]) -> Passage:
    """Keep the quoted words of a passage, since the generator's time goes on reading its prompt."""
    text = "\n\n".join(citation.quote for citation in quoted if citation.passage_id == passage.id)
    if not text:
        return passage
    return Passage(
        id=passage.id,
        document_id=passage.document_id,
        title=passage.title,
        section=passage.section,
        text=text,
    )


async def _write(state: RequestState, action: Generate, passages: list[Passage], rejected: str = "") -> Step:
    plain = action.candidate_kind == CandidateKind.PLAIN
    whole = plain and not state.policy.extractive
    question = state.question if passages and not plain else state.question_with_history
    reply = await state.peers.generation.Generate(
        generation.GenerateRequest(
            scope=state.scope,
            question=question(action.part, action.after),
            passages=passages,
            max_new_tokens=state.policy.max_draft_tokens if whole else state.policy.max_new_tokens,
            rejected=rejected,
            plain=plain,
            continued=action.continued,
            origins=state.origins(action.after),
        )
    )
    candidate = reply.candidate if reply.candidate.text else None
    if candidate and not all(passage.document_id for passage in passages):
        candidate.final = True  # One source is a statement or a rationale, not a document.
    if candidate and candidate.fragment_words and state.policy.use_critics:
        await _complete(state, action, candidate)
    return with_cost(Step(candidate=candidate, reflections=reply.reflections), reply.cost)


async def _complete(state: RequestState, action: Generate, candidate: Candidate) -> None:
    """Extend a fragment to the whole phrase in its passage, before any critic judges it."""
    draft = candidate.text
    reply = await state.peers.critique.Complete(
        critique.CompleteRequest(
            scope=state.scope,
            question=state.question(action.part, action.after),
            text=draft,
            passages=state.get_passages(action.passage_ids),
        )
    )
    if reply.text != draft:
        candidate.draft, candidate.text = draft, reply.text
        candidate.fragment_words = len(reply.text.split())
        candidate.claim = candidate.claim.removesuffix(draft) + reply.text


async def write_verdict(state: RequestState, action: WriteVerdict) -> Step:
    text = "Yes." if action.affirms else "No."
    return Step(candidate=Candidate(text=text, claim=with_question(state.question().text, text)))


async def reply(action: Reply) -> Step:
    return Step(candidate=Candidate(text=_REPLIES[action.form], final=True))


async def quote(state: RequestState, action: Quote) -> Step:
    surroundings = await state.peers.retrieval.Surround(
        SurroundRequest(scope=state.scope, passage_ids=action.passage_ids)
    )
    judged = {hit.passage_id: hit.reflections for step in state.steps for hit in step.hits if hit.reflections}
    reply = await state.peers.critique.Quote(
        critique.QuoteRequest(
            scope=state.scope,
            question=state.question(action.part),
            passages=state.get_passages(action.passage_ids),
            relevance=[
                relevance_score(decode(Reflection, one) for one in judged.get(passage_id, ())) or 0
                for passage_id in action.passage_ids
            ],
            surroundings=surroundings.passages,
            form=encode_enum(trace.Form.DESCRIPTOR, action.form or Form.EXPLANATION),
            max_words=action.limit,
            max_list_words=state.policy.max_list_words,
            quoted=state.quote_citations(action.candidate_id),
        )
    )
    if not reply.candidate.text:
        return Step()
    for passage in surroundings.passages:
        state.passages.setdefault(passage.id, passage)
    return Step(candidate=reply.candidate, sentences=reply.sections, signals=reply.signals)


async def _explain(state: RequestState, action: Generate) -> Step:
    reply = await state.peers.generation.Explain(
        generation.ExplainRequest(
            scope=state.scope,
            question=state.question(action.part, action.after),
            passages=state.get_passages(action.passage_ids),
            max_new_tokens=RATIONALE_SEGMENTS * state.policy.max_new_tokens,
        )
    )
    rationale = reply.rationale if reply.rationale.text else None
    return with_cost(Step(candidate=rationale, sentences=reply.sentences), reply.cost)


async def _conclude(state: RequestState, action: Generate) -> Step:
    """Write from the best passage and from the rationale's sentences that the loop did not reject.

    The generator reads its own words here, so its IsRel and IsSup say nothing of the documents.
    """
    rejected = {d.candidate_id for d in state.decisions if d.kind == trace.DECISION_KIND_REJECT}
    sentences = state.written[action.candidate_id].sentences
    kept = " ".join(sentence.text for sentence in sentences if sentence.id not in rejected)
    step = await _write(state, action, [state.get_passages(action.passage_ids)[0], Passage(text=kept)])
    useful = [reflection for reflection in step.reflections if reflection.group == GROUP_IS_USE]
    step.ClearField("reflections")
    step.reflections.extend(useful)
    return step
