"""Carries out the loop's actions for one request, each by calling the service that can."""

import time
from collections.abc import Awaitable, Sequence
from typing import assert_never

from selfrag.algorithm import actions
from selfrag.algorithm.codec import decode_action
from selfrag.gateway.actions import recalling, reflecting, reviews, searching, writing
from selfrag.gateway.actions.state import RequestState
from selfrag.gateway.peers import together
from selfrag.v1.trace_pb2 import Action, Step


async def perform(state: RequestState, messages: Sequence[Action]) -> list[Step]:
    steps = await together(_timed(state, message) for message in messages)
    # Added only now, so that candidates' ids do not depend on which call came back first.
    for step in steps:
        state.add_step(step)
    return steps


async def _timed(state: RequestState, message: Action) -> Step:
    started = time.perf_counter()
    step = await _dispatch(state, decode_action(message))
    step.action.CopyFrom(message)
    step.seconds = time.perf_counter() - started
    return step


def _dispatch(state: RequestState, action: actions.Action) -> Awaitable[Step]:
    match action:
        case actions.Resolve():
            return recalling.resolve(state)
        case actions.Recall():
            return recalling.recall(state)
        case actions.ApplyReviews():
            return reviews.apply_reviews(state)
        case actions.Classify():
            return reflecting.classify(state, action)
        case actions.JudgeRetrieve():
            return reflecting.judge_retrieve(state, action)
        case actions.Search():
            return searching.search(state, action)
        case actions.JudgeRelevance():
            return reflecting.judge_relevance(state, action)
        case actions.Quote():
            return writing.quote(state, action)
        case actions.WriteVerdict():
            return writing.write_verdict(state, action)
        case actions.Reply():
            return writing.reply(action)
        case actions.FindConflict():
            return reflecting.find_conflict(state, action)
        case actions.Generate():
            return writing.generate(state, action)
        case actions.JudgeUtility():
            return reflecting.judge_utility(state, action)
        case actions.JudgeSupport():
            return reflecting.judge_support(state, action)
        case actions.EstimateConfidence():
            return reflecting.estimate_confidence(state, action)
        case _:
            assert_never(action)
