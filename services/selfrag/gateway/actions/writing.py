"""Has one candidate written, or quoted."""

from selfrag.core.reflections import Reflection
from selfrag.core.scores import relevance_score
from selfrag.core.sentences import with_question
from selfrag.gateway.actions import drafting
from selfrag.gateway.actions.desk import Desk, costed, support_in
from selfrag.runtime.codec import decode
from selfrag.v1 import critique_pb2 as critique
from selfrag.v1 import generation_pb2 as generation
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.reflection_pb2 import GROUP_IS_USE
from selfrag.v1.retrieval_pb2 import SurroundRequest
from selfrag.v1.trace_pb2 import Action, Candidate, Step

_RATIONALE_SEGMENTS = 3
_REPLIES = {
    trace.FORM_GREETING: "Hello. Ask me a question, and I will answer it from the documents.",
    trace.FORM_THANKS: "You are welcome.",
}


async def generate(desk: Desk, action: Action) -> Step:
    before = desk.written[action.candidate_id].candidate if action.candidate_id else Candidate()
    match action.candidate_kind:
        case trace.CANDIDATE_KIND_QUOTE:
            return await _quote(desk, action)
        case trace.CANDIDATE_KIND_VERDICT:
            text = "Yes." if action.affirms else "No."
            return Step(candidate=Candidate(text=text, claim=with_question(desk.question(action).text, text)))
        case trace.CANDIDATE_KIND_REPLY:
            return Step(candidate=Candidate(text=_REPLIES[action.form], final=True))
        case trace.CANDIDATE_KIND_DRAFT:
            return await drafting.next_sentence(desk, action)
        case trace.CANDIDATE_KIND_REPAIR:
            return await drafting.repair(desk, action)
        case trace.CANDIDATE_KIND_SOURCE:
            return await drafting.source(desk, action)
        case trace.CANDIDATE_KIND_OMISSION:
            return await drafting.omission(desk, action)
        case trace.CANDIDATE_KIND_RATIONALE:
            return await _explain(desk, action)
        case trace.CANDIDATE_KIND_CONCLUSION:
            return await _conclude(desk, action)
        case _:
            return await _write(desk, action, desk.passages_of(action), rejected=before.draft or before.text)


async def _write(desk: Desk, action: Action, passages: list[Passage], rejected: str = "") -> Step:
    plain = action.candidate_kind == trace.CANDIDATE_KIND_PLAIN
    whole = plain and not desk.policy.extractive
    reply = await desk.peers.generation.Generate(
        generation.GenerateRequest(
            scope=desk.scope,
            question=desk.question(action) if passages and not plain else desk.as_asked(action),
            passages=passages,
            max_new_tokens=desk.policy.max_draft_tokens if whole else desk.policy.max_new_tokens,
            rejected=rejected,
            plain=plain,
            continued=action.continued,
            origins=desk.origins(action),
        )
    )
    candidate = reply.candidate if reply.candidate.text else None
    if candidate and not all(each.document_id for each in passages):
        candidate.final = True  # A next segment would take those words for a document.
    if candidate and candidate.fragment_words and desk.policy.use_critics:
        await _complete(desk, action, candidate)
    return costed(Step(candidate=candidate, reflections=reply.reflections), reply.cost)


async def _complete(desk: Desk, action: Action, candidate: Candidate) -> None:
    """This comes before any judgment, so the words that are judged are the words that are returned."""
    draft = candidate.text
    reply = await desk.peers.critique.Complete(
        critique.CompleteRequest(
            scope=desk.scope, question=desk.question(action), text=draft, passages=desk.passages_of(action)
        )
    )
    if reply.text != draft:
        candidate.draft, candidate.text = draft, reply.text
        candidate.fragment_words = len(reply.text.split())
        candidate.claim = candidate.claim.removesuffix(draft) + reply.text


async def _quote(desk: Desk, action: Action) -> Step:
    near = await desk.peers.storage.Surround(
        SurroundRequest(scope=desk.scope, passage_ids=action.passage_ids)
    )
    judged = {hit.passage_id: hit.reflections for step in desk.steps for hit in step.hits if hit.reflections}
    reply = await desk.peers.critique.Quote(
        critique.QuoteRequest(
            scope=desk.scope,
            question=desk.question(action),
            passages=desk.passages_of(action),
            relevance=[
                relevance_score(decode(Reflection, one) for one in judged.get(name, ())) or 0
                for name in action.passage_ids
            ],
            surroundings=near.passages,
            form=action.form,
            max_words=action.limit,
            max_list_words=desk.policy.max_list_words,
            quoted=desk.quoted_in(action.candidate_id),
        )
    )
    if not reply.candidate.text:
        return Step()
    for passage in near.passages:
        desk.passages.setdefault(passage.id, passage)
    return Step(candidate=reply.candidate, sentences=reply.sections, signals=reply.signals)


async def _explain(desk: Desk, action: Action) -> Step:
    reply = await desk.peers.generation.Explain(
        generation.ExplainRequest(
            scope=desk.scope,
            question=desk.question(action),
            passages=desk.passages_of(action),
            max_new_tokens=_RATIONALE_SEGMENTS * desk.policy.max_new_tokens,
        )
    )
    rationale = reply.rationale if reply.rationale.text else None
    return costed(Step(candidate=rationale, sentences=reply.sentences), reply.cost)


async def _conclude(desk: Desk, action: Action) -> Step:
    """Write from the best passage and from what the rationale says that was not refused.

    The generator reads its own words here, so its IsRel and IsSup say nothing of the documents.
    """
    judged = [
        (each.text, support_in(desk.judgments(each.id)))
        for each in desk.written[action.candidate_id].sentences
    ]
    kept = " ".join(text for text, support in judged if support is None or support >= desk.policy.min_support)
    step = await _write(desk, action, [desk.passages_of(action)[0], Passage(text=kept)])
    useful = [each for each in step.reflections if each.group == GROUP_IS_USE]
    step.ClearField("reflections")
    step.reflections.extend(useful)
    return step
