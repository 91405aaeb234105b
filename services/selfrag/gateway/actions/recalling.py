"""What a conversation brings to a question, before the loop starts."""

from selfrag.gateway.actions.desk import Desk, costed
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.generation_pb2 import ResolveRequest
from selfrag.v1.memory_pb2 import MEMORY_KIND_STATEMENT, Recalled
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.policy_pb2 import STRATEGY_PLAIN
from selfrag.v1.question_pb2 import Question
from selfrag.v1.trace_pb2 import Action, Hit, Step

_CONTEXT_TURNS = 2
_CONTEXT_CHARACTERS = 200


def preamble(desk: Desk) -> list[Action]:
    """The actions to take first, one after the other."""
    if desk.request.strategy == STRATEGY_PLAIN:
        return []
    wanted = {trace.ACTION_KIND_RESOLVE: desk.history, trace.ACTION_KIND_RECALL: desk.conversation}
    return [Action(kind=kind) for kind, source in wanted.items() if source]


async def resolve(desk: Desk, action: Action) -> Step:
    asked = ResolveRequest(scope=desk.scope, question=desk.as_asked(action))
    reply = await desk.peers.generation.Resolve(asked)
    earlier = [turn.text for turn in desk.history if turn.role == "user"][-_CONTEXT_TURNS:]
    desk.asked[0] = Question(text=reply.question, context=" ".join(earlier)[-_CONTEXT_CHARACTERS:].strip())
    # Erasing a document must find a question that repeats its words.
    sources = desk.conversation.sources_of(reply.question) if desk.conversation else []
    return costed(Step(query=reply.question, hits=[Hit(document_id=each) for each in sources]), reply.cost)


async def recall(desk: Desk, _action: Action) -> Step:
    assert desk.conversation
    found = await desk.conversation.recall(desk.asked[0].text, desk.policy.memories)
    step = Step(hits=map(desk.keep, found.in_hand))
    for memory in found.memories:
        told = memory.kind == MEMORY_KIND_STATEMENT
        passages = [Passage(id=memory.id, text=memory.text, end=len(memory.text))] if told else memory.sources
        ids = [desk.keep(passage).passage_id for passage in passages]
        step.memories.append(
            Recalled(id=memory.id, kind=memory.kind, request_id=memory.request_id, passage_ids=ids)
        )
    return step
