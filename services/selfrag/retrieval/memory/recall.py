"""selfrag.v1.RecallService."""

import asyncio

import sqlalchemy as sa

from selfrag.inference.worker import infer
from selfrag.retrieval.embedder import Embedder
from selfrag.retrieval.memory import ranking, turns
from selfrag.retrieval.memory.sources import Sources
from selfrag.retrieval.memory.statements import StatementFinder
from selfrag.retrieval.memory.store import ConversationStore
from selfrag.runtime.database import Database
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings.memory import MemorySettings
from selfrag.v1 import recall_pb2 as pb
from selfrag.v1.memory_pb2 import MEMORY_KIND_STATEMENT
from selfrag.v1.recall_pb2_grpc import RecallServiceServicer

# After a change of embedder, the turns that one question waits to have embedded again.
_RENEWED_AT_ONCE = 50


class RecallServicer(RecallServiceServicer):
    def __init__(
        self, database: Database, store: ConversationStore, embedder: Embedder, settings: MemorySettings
    ) -> None:
        self._database = database
        self._store = store
        self._embedder = embedder
        self._settings = settings
        self._statements = StatementFinder(embedder)

    async def GetHistory(self, request: pb.GetHistoryRequest, context: Context) -> pb.GetHistoryResponse:
        def read(connection: sa.Connection) -> pb.GetHistoryResponse:
            self._store.enter(connection, request.scope, request.conversation_id)
            own = self._store.turns(connection, request.conversation_id)
            Sources(connection, request.scope).check(own)
            cited = {citation.document_id for each in own for citation in each.turn.citations}
            history = turns.history(own, self._settings.window_turns)
            return pb.GetHistoryResponse(history=history, document_ids=sorted(cited))

        return await self._database.read(read)

    async def Recall(self, request: pb.RecallRequest, context: Context) -> pb.RecallResponse:
        own, others = await self._database.read(self._searched, request)
        query: list[float] = []
        identity = ""
        if request.limit > 0 and (own or others):
            query = await infer(self._embedder.embed_query, request.query)
            identity = await asyncio.to_thread(self._embedder.identity)
            await self._renew([each for each in (*others, *own) if each.embedder != identity])

        def read(connection: sa.Connection) -> pb.RecallResponse:
            sources = Sources(connection, request.scope)
            sources.check([*others, *own], request.filter.conditions)
            chosen = self._nearest(request, own, others, identity, query) if query else []
            answered = [each for each in own if each.turn.outcome]
            in_hand = sources.in_hand(answered[-1]) if answered else []
            return pb.RecallResponse(in_hand=in_hand, memories=map(sources.attach, chosen))

        return await self._database.read(read)

    async def Remember(self, request: pb.RememberRequest, context: Context) -> pb.RememberResponse:
        asked = request.HasField("answer")
        statement = await infer(self._statements.find, request.text) if asked else request.text
        stored = turns.new_turn(request, statement)
        await infer(ranking.embed, self._embedder, stored)
        await self._database.write(self._store.add, request, stored)
        return pb.RememberResponse()

    async def EraseTurns(self, request: pb.EraseTurnsRequest, context: Context) -> pb.EraseTurnsResponse:
        count = await self._database.write(self._store.erase, request.scope, request.target, request.dry_run)
        if not request.dry_run:
            await self._database.purge()
        return pb.EraseTurnsResponse(turns=count)

    def _searched(
        self, connection: sa.Connection, request: pb.RecallRequest
    ) -> tuple[list[pb.StoredTurn], list[pb.StoredTurn]]:
        """The conversation's own turns, and those of the others that it spans."""
        scope, conversation_id = request.scope, request.conversation_id
        spans = self._store.enter(connection, scope, conversation_id).span_subject and request.limit > 0
        others = self._store.spanned_turns(connection, scope, conversation_id) if spans else []
        return self._store.turns(connection, conversation_id), others

    async def _renew(self, stale: list[pb.StoredTurn]) -> None:
        if latest := stale[-_RENEWED_AT_ONCE:]:
            for stored in latest:
                await infer(ranking.embed, self._embedder, stored)
            await self._database.write(self._store.rewrite, latest)

    def _nearest(
        self,
        request: pb.RecallRequest,
        own: list[pb.StoredTurn],
        others: list[pb.StoredTurn],
        identity: str,
        query: list[float],
    ) -> list[pb.StoredMemory]:
        own, others = ([each for each in part if each.embedder == identity] for part in (own, others))
        # The same words, typed before, are no evidence for their own answer.
        repeats = {(MEMORY_KIND_STATEMENT, turns.folded(each)) for each in (request.question, request.query)}
        left = turns.memories([*others, *own])
        left = [each for each in left if (each.memory.kind, turns.folded(each.memory.text)) not in repeats]
        if parts := turns.summarised(own, self._settings.window_turns):
            left.append(ranking.embedded_summary(parts))
        return ranking.nearest(left, query, request.limit, self._settings.min_similarity)
