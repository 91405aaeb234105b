"""Carries out the loop's actions for one request."""

import time
from collections.abc import Awaitable, Callable, Sequence

from selfrag.gateway.actions import recalling, reflecting, searching, writing
from selfrag.gateway.actions.desk import Desk
from selfrag.gateway.peers import together
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.trace_pb2 import Action, Step

_HANDLERS: dict[int, Callable[[Desk, Action], Awaitable[Step]]] = {
    trace.ACTION_KIND_RESOLVE: recalling.resolve,
    trace.ACTION_KIND_RECALL: recalling.recall,
    trace.ACTION_KIND_RETRIEVE: reflecting.judge_retrieve,
    trace.ACTION_KIND_CLASSIFY: reflecting.judge_form,
    trace.ACTION_KIND_SEARCH: searching.search,
    trace.ACTION_KIND_RELEVANCE: reflecting.judge_relevance,
    trace.ACTION_KIND_GENERATE: writing.generate,
    trace.ACTION_KIND_UTILITY: reflecting.judge_utility,
    trace.ACTION_KIND_SUPPORT: reflecting.judge_support,
    trace.ACTION_KIND_CONFIDENCE: reflecting.aggregate,
}


async def perform(desk: Desk, actions: Sequence[Action]) -> list[Step]:
    steps = await together(_timed(desk, action) for action in actions)
    # Filed only now, so that candidates' ids do not depend on which call came back first.
    for step in steps:
        desk.file(step)
    return steps


async def _timed(desk: Desk, action: Action) -> Step:
    started = time.perf_counter()
    step = await _HANDLERS[action.kind](desk, action)
    step.action.CopyFrom(action)
    step.seconds = time.perf_counter() - started
    return step
