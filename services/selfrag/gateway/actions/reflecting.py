"""Has the critics, or the generator, judge a question, passages or a candidate."""

from collections.abc import Sequence

from selfrag.algorithm.actions import (
    Classify,
    EstimateConfidence,
    FindConflict,
    JudgeRelevance,
    JudgeRetrieve,
    JudgeSupport,
    JudgeUtility,
)
from selfrag.gateway.actions.state import RequestState, with_cost
from selfrag.gateway.peers import together
from selfrag.text.passages import cite
from selfrag.v1 import critique_pb2 as critique
from selfrag.v1 import reflection_pb2 as groups
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.generation_pb2 import ReflectRequest
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question
from selfrag.v1.trace_pb2 import Candidate, Hit, Step


async def classify(state: RequestState, action: Classify) -> Step:
    question = state.question(action.part)
    reply = await state.peers.critique.JudgeForm(
        critique.JudgeFormRequest(scope=state.scope, question=question)
    )
    parts = [] if action.part else list(reply.parts)
    # A later part may refer to the one before it, as a follow-up does.
    contexts = [question.context, *parts]
    state.questions += [
        Question(text=part, context=context) for part, context in zip(parts, contexts, strict=False)
    ]
    return Step(reflections=reply.reflections, parts=parts, part_count=len(parts))


async def judge_retrieve(state: RequestState, action: JudgeRetrieve) -> Step:
    if action.critic:
        request = critique.JudgeRetrieveRequest(scope=state.scope, question=state.question())
        return Step(reflections=(await state.peers.critique.JudgeRetrieve(request)).reflections)
    passages = state.get_passages(action.passage_ids)
    return await _ask_generator(state, groups.GROUP_RETRIEVE, passages, after=action.after)


async def judge_relevance(state: RequestState, action: JudgeRelevance) -> Step:
    passages = state.get_passages(action.passage_ids)
    step = Step(hits=[Hit(passage_id=passage.id) for passage in passages])
    if action.generator:
        replies = await together(
            _ask_generator(state, groups.GROUP_IS_REL, [passage], part=action.part, after=action.after)
            for passage in passages
        )
        for hit, judged in zip(step.hits, replies, strict=True):
            hit.reflections.extend(judged.reflections)
            step.usage.input_tokens += judged.usage.input_tokens
            step.usage.output_tokens += judged.usage.output_tokens
            step.MergeFrom(Step(prompt_version=judged.prompt_version, generator=judged.generator))
        return step
    # A hop's passages are judged against its own query. Any others are judged against the question,
    # since a rewrite may have drifted from it.
    question, hop = state.questions[action.part], (action.hop, action.part)
    hop_queries = (s.query for s in state.steps if action.hop and (s.action.hop, s.action.part) == hop)
    # A user's statement has no document id. It is judged without the context, which may be its own words.
    with_context = not action.hop and all(passage.document_id for passage in passages)
    reply = await state.peers.critique.JudgeRelevance(
        critique.JudgeRelevanceRequest(
            scope=state.scope,
            query=next(hop_queries, question.text),
            passages=passages,
            context=question.context if with_context else "",
        )
    )
    for hit, reflection in zip(step.hits, reply.reflections, strict=True):
        hit.reflections.append(reflection)
    return step


async def judge_utility(state: RequestState, action: JudgeUtility) -> Step:
    written = state.written[action.candidate_id]
    if action.generator:
        return await _ask_generator(
            state, groups.GROUP_IS_USE, [], written.candidate, part=action.part, after=action.after
        )
    if written.action.candidate_kind == trace.CANDIDATE_KIND_QUOTE:
        passages = [Passage(text=written.candidate.text)]
    else:
        passages = state.get_passages(written.action.passage_ids)
    reply = await state.peers.critique.JudgeUtility(
        critique.JudgeUtilityRequest(
            scope=state.scope,
            question=state.question(action.part, action.after),
            text=written.candidate.text,
            passages=passages,
        )
    )
    return Step(reflections=reply.reflections)


async def judge_support(state: RequestState, action: JudgeSupport) -> Step:
    written = state.written[action.candidate_id]
    kind, passages = written.action.candidate_kind, state.get_passages(written.action.passage_ids)
    if action.generator:
        step = await _ask_generator(
            state, groups.GROUP_IS_SUP, passages, written.candidate, after=action.after
        )
        if any(one.group == groups.GROUP_IS_SUP for one in (*written.reflections, *step.reflections)):
            # The generator judges a passage as a whole, and names no sentence of it.
            step.citations.extend(cite(passage, passage.start, passage.text) for passage in passages)
    else:
        rule = (
            state.quote_citations(written.action.candidate_id) if kind == trace.CANDIDATE_KIND_VERDICT else ()
        )
        reply = await state.peers.critique.JudgeSupport(
            critique.JudgeSupportRequest(
                scope=state.scope,
                text=written.candidate.text,
                claim=written.candidate.claim,
                passages=passages,
                within=rule,
                drafted=written.candidate.HasField("opening"),
            )
        )
        cited = dict.fromkeys(citation.passage_id for citation in reply.citations)
        step = Step(
            reflections=reply.reflections,
            citations=reply.citations,
            hits=[Hit(passage_id=passage_id) for passage_id in cited],
            signals=reply.signals,
            role=reply.role,
        )
    if kind == trace.CANDIDATE_KIND_STATEMENT:
        step.ClearField("citations")  # They would copy the user's words out of their conversation.
    return step


async def find_conflict(state: RequestState, action: FindConflict) -> Step:
    released = (d.candidate_id for d in state.decisions if d.kind == trace.DECISION_KIND_RELEASE)
    cited = [citation for candidate_id in released for citation in state.citations(candidate_id)]
    passages = state.get_passages(dict.fromkeys([*(c.passage_id for c in cited), *action.passage_ids]))
    reply = await state.peers.critique.FindConflict(
        critique.FindConflictRequest(
            scope=state.scope,
            question=state.question(),
            passages=passages,
            cited=cited,
            threshold=state.policy.conflict_threshold,
        )
    )
    return Step(
        reflections=[reply.reflection] if reply.HasField("reflection") else [],
        candidate=reply.quote if reply.HasField("quote") else None,
        citations=reply.quote.citations,
        sides=reply.sides,
    )


async def estimate_confidence(state: RequestState, action: EstimateConfidence) -> Step:
    steps = [step for step in state.steps if step.action.part == action.part]
    reply = await state.peers.critique.Aggregate(
        critique.AggregateRequest(
            scope=state.scope, candidate=state.written[action.candidate_id], steps=steps
        )
    )
    return Step(confidence=reply.confidence, signals=reply.signals, aggregator=reply.aggregator)


async def _ask_generator(
    state: RequestState,
    group: groups.Group.ValueType,
    passages: Sequence[Passage],
    candidate: Candidate | None = None,
    *,
    part: int = 0,
    after: str,
) -> Step:
    reply = await state.peers.generation.Reflect(
        ReflectRequest(
            scope=state.scope,
            question=state.question(part, after),
            group=group,
            passages=passages,
            candidate=candidate,
            origins=state.origins(after),
        )
    )
    return with_cost(Step(reflections=reply.reflections), reply.cost)
