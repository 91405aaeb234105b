"""Forms a query, and searches with it."""

from itertools import chain, zip_longest

from selfrag.core.limits import QUESTION_CHARACTERS
from selfrag.gateway.actions.desk import Desk, costed
from selfrag.gateway.actions.hops import next_query
from selfrag.v1.documents_pb2 import SEARCH_MODE_DENSE, SEARCH_MODE_HYBRID, SearchRequest
from selfrag.v1.generation_pb2 import RewriteQueryRequest
from selfrag.v1.trace_pb2 import Action, Step


async def search(desk: Desk, action: Action) -> Step:
    step = await _query(desk, action)
    # A follow-up may lean on the turns before it or leave their topic, so it is searched both ways.
    queries = (
        [step.query, f"{step.query} {desk.context}"] if desk.context and not action.hop else [step.query]
    )
    request = SearchRequest(
        scope=desk.scope,
        queries=[each[:QUESTION_CHARACTERS] for each in queries],
        limit=action.limit,
        filter=desk.request.filter,
        mode=SEARCH_MODE_DENSE if action.dense else SEARCH_MODE_HYBRID,
    )
    results = (await desk.peers.retrieval.Search(request)).results
    in_turn = chain.from_iterable(zip_longest(*(result.passages for result in results)))
    step.hits.extend(map(desk.keep, {each.id: each for each in in_turn if each}.values()))
    return step


async def _query(desk: Desk, action: Action) -> Step:
    question = desk.question(action)
    first = " ".join([question.text, *question.prefix[-1:]])[:QUESTION_CHARACTERS]
    tried = desk.queries.setdefault(action.after, [first])
    if action.hop:
        return Step(query=next_query(question.text, desk.passages_of(action)))
    if not action.attempt:
        return Step(query=first)
    reply = await desk.peers.generation.RewriteQuery(
        RewriteQueryRequest(scope=desk.scope, question=question, tried=tried)
    )
    tried.append(reply.query)
    return costed(Step(query=reply.query), reply.cost)
