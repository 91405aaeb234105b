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

# After a change of embedder, one question re-embeds at most this many turns.
_REEMBEDDED_AT_ONCE = 50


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
            self._store.find_for_turn(connection, request.scope, request.conversation_id)
            own = self._store.turns(connection, request.conversation_id)
            Sources(connection, request.scope).check(own)
            cited = {citation.document_id for stored in own for citation in stored.turn.citations}
            history = turns.history(own, self._settings.window_turns)
            return pb.GetHistoryResponse(history=history, document_ids=sorted(cited))

        return await self._database.read(read)

    async def Recall(self, request: pb.RecallRequest, context: Context) -> pb.RecallResponse:
        own, others = await self._database.read(self._searchable_turns, request)
        query: list[float] = []
        identity = ""
        if request.limit > 0 and (own or others):
            query = await infer(self._embedder.embed_query, request.query)
            identity = await asyncio.to_thread(self._embedder.identity)
            await self._reembed([stored for stored in (*others, *own) if stored.embedder != identity])

        def read(connection: sa.Connection) -> pb.RecallResponse:
            sources = Sources(connection, request.scope)
            sources.check([*others, *own], request.filter)
            chosen = self._nearest(request, own, others, identity, query) if query else []
            answered = [stored for stored in own if stored.turn.outcome]
            reusable = sources.reusable_passages(answered[-1]) if answered else []
            return pb.RecallResponse(in_hand=reusable, memories=map(sources.attach, chosen))

        return await self._database.read(read)

    async def Remember(self, request: pb.RememberRequest, context: Context) -> pb.RememberResponse:
        is_question = request.HasField("answer")
        statement = await infer(self._statements.find, request.text) if is_question else request.text
        stored = turns.new_turn(request, statement)
        await infer(ranking.embed, self._embedder, stored)
        await self._database.write(self._store.add, request, stored)
        return pb.RememberResponse()

    async def EraseTurns(self, request: pb.EraseTurnsRequest, context: Context) -> pb.EraseTurnsResponse:
        count = await self._database.write(self._store.erase, request.scope, request.target, request.dry_run)
        if not request.dry_run:
            await self._database.purge()
        return pb.EraseTurnsResponse(turns=count)

    def _searchable_turns(
        self, connection: sa.Connection, request: pb.RecallRequest
    ) -> tuple[list[pb.StoredTurn], list[pb.StoredTurn]]:
        """The conversation's own turns, and those of the others that it spans."""
        scope, conversation_id = request.scope, request.conversation_id
        spans = (
            self._store.find_for_turn(connection, scope, conversation_id).span_subject and request.limit > 0
        )
        others = self._store.spanned_turns(connection, scope, conversation_id) if spans else []
        return self._store.turns(connection, conversation_id), others

    async def _reembed(self, stale: list[pb.StoredTurn]) -> None:
        if latest := stale[-_REEMBEDDED_AT_ONCE:]:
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
        own, others = ([stored for stored in part if stored.embedder == identity] for part in (own, others))
        # A statement that only repeats the question is not evidence for the answer.
        repeats = {(MEMORY_KIND_STATEMENT, turns.folded(text)) for text in (request.question, request.query)}
        candidates = [
            entry
            for entry in turns.memories([*others, *own])
            if (entry.memory.kind, turns.folded(entry.memory.text)) not in repeats
        ]
        if parts := turns.summarised(own, self._settings.window_turns):
            candidates.append(ranking.embedded_summary(parts))
        return ranking.nearest(candidates, query, request.limit, self._settings.min_similarity)
