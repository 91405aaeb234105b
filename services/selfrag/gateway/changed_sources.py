"""Compares the versions that a recorded answer cites with those that are current."""

from selfrag.gateway.peers import Peers
from selfrag.text.answers import citations_of
from selfrag.v1.gateway_pb2 import AnswerResponse, ChangedSource
from selfrag.v1.passage_pb2 import Filter
from selfrag.v1.retrieval_pb2 import GetVersionsRequest
from selfrag.v1.scope_pb2 import Scope


async def changed_sources(
    peers: Peers, scope: Scope, answer: AnswerResponse, in_force: Filter | None = None
) -> list[ChangedSource]:
    """With a filter, a document that is not in force on its dates counts as deleted."""
    cited = {citation.document_id: citation.version for citation in citations_of(answer) if citation.version}
    if not cited:
        return []
    asked = GetVersionsRequest(scope=scope, document_ids=cited, filter=in_force)
    current = (await peers.retrieval.GetVersions(asked)).versions
    return [
        ChangedSource(document_id=name, version=version, current_version=current.get(name, 0))
        for name, version in cited.items()
        if current.get(name) != version
    ]
