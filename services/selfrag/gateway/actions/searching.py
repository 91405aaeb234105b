"""Forms a query, and searches with it."""

from itertools import chain, zip_longest

from selfrag.core.limits import QUESTION_CHARACTERS
from selfrag.core.words import stems
from selfrag.gateway.actions.desk import Desk, costed, hit
from selfrag.runtime.passages import closest_first
from selfrag.v1.documents_pb2 import SEARCH_MODE_DENSE, SEARCH_MODE_HYBRID, SearchRequest
from selfrag.v1.generation_pb2 import RewriteQueryRequest
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.retrieval_pb2 import RewordRequest
from selfrag.v1.trace_pb2 import Action, Step


async def search(desk: Desk, action: Action) -> Step:
    sources = (
        [] if action.after or action.attempt or action.hop or action.dense else await _reword(desk, action)
    )
    step, context = await _query(desk, action), desk.question(action).context
    # A follow-up may lean on the turns before it or leave their topic, so it is searched both ways.
    queries = [step.query, f"{step.query} {context}"] if context and not action.hop else [step.query]
    request = SearchRequest(
        scope=desk.scope,
        queries=[query[:QUESTION_CHARACTERS] for query in queries],
        limit=action.limit,
        filter=desk.request.filter,
        mode=SEARCH_MODE_DENSE if action.dense else SEARCH_MODE_HYBRID,
    )
    results = (await desk.peers.retrieval.Search(request)).results
    found: dict[str, Passage] = {}
    for passage in filter(None, chain.from_iterable(zip_longest(*(result.passages for result in results)))):
        first = found.setdefault(passage.id, passage)
        first.score, first.similarity = (
            max(first.score, passage.score),
            max(first.similarity, passage.similarity),
        )
    step.hits.extend(map(desk.keep, found.values()))
    # The query repeats these documents' words, so their erasure and their readers' groups must reach it.
    step.sources.extend(map(hit, sources))
    return step


async def _reword(desk: Desk, action: Action) -> list[Passage]:
    """Put the question in the documents' words, for the search and for every judge after it."""
    question = desk.asked[action.part]
    reply = await desk.peers.storage.Reword(
        RewordRequest(scope=desk.scope, query=question.text[:QUESTION_CHARACTERS], filter=desk.request.filter)
    )
    question.text = reply.query
    return list(reply.sources)


async def _query(desk: Desk, action: Action) -> Step:
    question = desk.question(action)
    first = " ".join([question.text, *question.prefix[-1:]])[:QUESTION_CHARACTERS]
    tried = desk.queries.setdefault((action.part, action.after), [first])
    if action.hop:
        lead = closest_first(question.text, desk.passages_of(action)[-1])[:1]
        return Step(query=_unshared(question.text, lead[0].text if lead else "") or first)
    if not action.attempt:
        return Step(query=first)
    reply = await desk.peers.generation.RewriteQuery(
        RewriteQueryRequest(scope=desk.scope, question=question, tried=tried)
    )
    tried.append(reply.query)
    return costed(Step(query=reply.query), reply.cost)


def _unshared(question: str, found: str) -> str:
    """A hop looks for what the question still asks, and for what the sentence that was found brings up."""
    shared = stems(question) & stems(found)
    return " ".join(word for word in f"{question} {found}".split() if stems(word) - shared)
