"""Has the critics, or the generator, judge a question, passages or a candidate."""

from collections.abc import Sequence

from selfrag.gateway.actions.desk import Desk, costed, support_in
from selfrag.gateway.peers import together
from selfrag.runtime.passages import cite
from selfrag.v1 import critique_pb2 as critique
from selfrag.v1 import reflection_pb2 as groups
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.generation_pb2 import ReflectRequest
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question
from selfrag.v1.trace_pb2 import Action, Hit, Step


async def judge_retrieve(desk: Desk, action: Action) -> Step:
    if action.critic:
        asked = critique.JudgeRetrieveRequest(scope=desk.scope, question=desk.question(action))
        return Step(reflections=(await desk.peers.critique.JudgeRetrieve(asked)).reflections)
    return await _ask_generator(desk, groups.GROUP_RETRIEVE, action, desk.passages_of(action))


async def judge_form(desk: Desk, action: Action) -> Step:
    question = desk.question(action)
    reply = await desk.peers.critique.JudgeForm(
        critique.JudgeFormRequest(scope=desk.scope, question=question)
    )
    parts = [] if action.part else list(reply.parts)
    # A later part leans on the one before it, as a follow-up does.
    contexts = [question.context, *parts]
    desk.asked += [
        Question(text=part, context=context) for part, context in zip(parts, contexts, strict=False)
    ]
    return Step(reflections=reply.reflections, parts=parts, part_count=len(parts))


async def judge_relevance(desk: Desk, action: Action) -> Step:
    passages = desk.passages_of(action)
    step = Step(hits=[Hit(passage_id=passage.id) for passage in passages])
    if action.generator:
        asked = await together(_ask_generator(desk, groups.GROUP_IS_REL, action, [each]) for each in passages)
        for judged, part in zip(step.hits, asked, strict=True):
            judged.reflections.extend(part.reflections)
            step.usage.input_tokens += part.usage.input_tokens
            step.usage.output_tokens += part.usage.output_tokens
            step.MergeFrom(Step(prompt_version=part.prompt_version, generator=part.generator))
        return step
    # A rewrite may have drifted from the question, but a hop's query is meant to differ from it.
    question, hop = desk.question(action), (action.hop, action.part)
    hops = (each.query for each in desk.steps if action.hop and (each.action.hop, each.action.part) == hop)
    # What the user told us may itself be among the earlier words, or have nothing to do with them.
    alone = action.hop or not all(each.document_id for each in passages)
    reply = await desk.peers.critique.JudgeRelevance(
        critique.JudgeRelevanceRequest(
            scope=desk.scope,
            query=next(hops, question.text),
            passages=passages,
            context="" if alone else question.context,
        )
    )
    for judged, reflection in zip(step.hits, reply.reflections, strict=True):
        judged.reflections.append(reflection)
    return step


async def judge_utility(desk: Desk, action: Action) -> Step:
    if action.generator:
        return await _ask_generator(desk, groups.GROUP_IS_USE, action, [])
    written = desk.written[action.candidate_id]
    quoted = written.action.candidate_kind == trace.CANDIDATE_KIND_QUOTE
    reply = await desk.peers.critique.JudgeUtility(
        critique.JudgeUtilityRequest(
            scope=desk.scope,
            question=desk.question(action),
            text=written.candidate.text,
            passages=[Passage(text=written.candidate.text)] if quoted else desk.passages_of(written.action),
        )
    )
    return Step(reflections=reply.reflections)


async def judge_support(desk: Desk, action: Action) -> Step:
    written = desk.written[action.candidate_id]
    passages = desk.passages_of(written.action)
    is_verdict = written.action.candidate_kind == trace.CANDIDATE_KIND_VERDICT
    if action.generator:
        step = await _ask_generator(desk, groups.GROUP_IS_SUP, action, passages)
        support = support_in([written, step])
        if support is not None and support >= desk.policy.min_support:
            # The generator vouches for a passage as a whole, and names no sentence of it.
            step.citations.extend(cite(each, each.start, each.text) for each in passages)
    else:
        reply = await desk.peers.critique.JudgeSupport(
            critique.JudgeSupportRequest(
                scope=desk.scope,
                text=written.candidate.text,
                claim=written.candidate.claim,
                passages=passages,
                within=desk.quoted_in(written.action.candidate_id) if is_verdict else (),
                drafted=written.candidate.HasField("opening"),
            )
        )
        premises = [Hit(passage_id=each) for each in dict.fromkeys(c.passage_id for c in reply.citations)]
        step = Step(
            reflections=reply.reflections,
            citations=reply.citations,
            hits=premises,
            signals=reply.signals,
            role=reply.role,
        )
    if written.action.candidate_kind == trace.CANDIDATE_KIND_STATEMENT:
        step.ClearField("citations")  # The user's words stay with their conversation.
    return step


async def aggregate(desk: Desk, action: Action) -> Step:
    steps = [step for step in desk.steps if step.action.part == action.part]
    reply = await desk.peers.critique.Aggregate(
        critique.AggregateRequest(scope=desk.scope, candidate=desk.written[action.candidate_id], steps=steps)
    )
    return Step(confidence=reply.confidence, signals=reply.signals, aggregator=reply.aggregator)


async def _ask_generator(
    desk: Desk, group: groups.Group.ValueType, action: Action, passages: Sequence[Passage]
) -> Step:
    reply = await desk.peers.generation.Reflect(
        ReflectRequest(
            scope=desk.scope,
            question=desk.question(action),
            group=group,
            passages=passages,
            candidate=desk.written[action.candidate_id].candidate if action.candidate_id else None,
            origins=desk.origins(action),
        )
    )
    return costed(Step(reflections=reply.reflections), reply.cost)
