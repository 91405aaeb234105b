"""Searches for the question, for a rewrite of it, or for the next hop."""

from selfrag.algorithm.actions import Search
from selfrag.gateway.actions.state import RequestState, as_hit, with_cost
from selfrag.limits import QUESTION_CHARACTERS
from selfrag.text.queries import first_query, hop_query, interleave, queries_with_context
from selfrag.v1.documents_pb2 import SEARCH_MODE_DENSE, SEARCH_MODE_HYBRID, SearchRequest
from selfrag.v1.generation_pb2 import RewriteQueryRequest
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.retrieval_pb2 import RewordRequest
from selfrag.v1.trace_pb2 import Step


async def search(state: RequestState, action: Search) -> Step:
    is_first = not (action.after or action.attempt or action.hop or action.dense)
    sources = await _reword(state, action.part) if is_first else []
    step = await _query(state, action)
    request = SearchRequest(
        scope=state.scope,
        queries=queries_with_context(step.query, "" if action.hop else state.questions[action.part].context),
        limit=action.limit,
        filter=state.request.filter,
        mode=SEARCH_MODE_DENSE if action.dense else SEARCH_MODE_HYBRID,
    )
    results = (await state.peers.documents.Search(request)).results
    step.hits.extend(map(state.add_passage, interleave(result.passages for result in results)))
    # The query now repeats words of these documents, so their erasure and permissions must apply to it.
    step.sources.extend(map(as_hit, sources))
    return step


async def _reword(state: RequestState, part: int) -> list[Passage]:
    """Put the question in the documents' words, for the search and for every judge after it."""
    question = state.questions[part]
    request = RewordRequest(
        scope=state.scope, query=question.text[:QUESTION_CHARACTERS], filter=state.request.filter
    )
    reply = await state.peers.retrieval.Reword(request)
    question.text = reply.query
    return list(reply.sources)


async def _query(state: RequestState, action: Search) -> Step:
    question = state.question(action.part, action.after)
    tried = state.queries.setdefault((action.part, action.after), [first_query(question)])
    if action.hop:
        return Step(query=hop_query(question, state.passages[action.passage_ids[-1]]))
    if not action.attempt:
        return Step(query=first_query(question))
    reply = await state.peers.generation.RewriteQuery(
        RewriteQueryRequest(scope=state.scope, question=question, tried=tried)
    )
    tried.append(reply.query)
    return with_cost(Step(query=reply.query), reply.cost)
