"""What a conversation brings to a question, before the loop starts."""

from selfrag.gateway.actions.state import RequestState, with_cost
from selfrag.text.queries import conversation_context
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.generation_pb2 import ResolveRequest
from selfrag.v1.memory_pb2 import MEMORY_KIND_STATEMENT, Recalled
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.policy_pb2 import STRATEGY_PLAIN
from selfrag.v1.question_pb2 import Question
from selfrag.v1.trace_pb2 import Action, Hit, Step


def initial_actions(state: RequestState) -> list[Action]:
    """The actions to take first, one after the other."""
    if state.request.strategy == STRATEGY_PLAIN:
        return []
    wanted = {trace.ACTION_KIND_RESOLVE: state.history, trace.ACTION_KIND_RECALL: state.conversation}
    return [Action(kind=kind) for kind, source in wanted.items() if source]


async def resolve(state: RequestState) -> Step:
    request = ResolveRequest(scope=state.scope, question=state.question_with_history())
    reply = await state.peers.generation.Resolve(request)
    state.questions[0] = Question(text=reply.question, context=conversation_context(state.history))
    # Erasing a document must find a question that repeats its words.
    sources = state.conversation.sources_of(reply.question) if state.conversation else []
    return with_cost(
        Step(query=reply.question, hits=[Hit(document_id=source) for source in sources]), reply.cost
    )


async def recall(state: RequestState) -> Step:
    assert state.conversation
    found = await state.conversation.recall(state.questions[0].text, state.policy.memories)
    step = Step(hits=map(state.add_passage, found.last_cited))
    for memory in found.memories:
        is_statement = memory.kind == MEMORY_KIND_STATEMENT
        passages = (
            [Passage(id=memory.id, text=memory.text, end=len(memory.text))]
            if is_statement
            else memory.sources
        )
        ids = [state.add_passage(passage).passage_id for passage in passages]
        step.memories.append(
            Recalled(id=memory.id, kind=memory.kind, request_id=memory.request_id, passage_ids=ids)
        )
    return step
