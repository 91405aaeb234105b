"""selfrag.v1.ConversationService."""

import re
from datetime import datetime, timedelta

import sqlalchemy as sa

from selfrag.errors import InvalidInputError
from selfrag.retrieval import validation
from selfrag.retrieval.memory import turns
from selfrag.retrieval.memory.sources import Sources
from selfrag.retrieval.memory.store import ConversationStore, Position
from selfrag.runtime.database import Database
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings.memory import MemorySettings
from selfrag.v1 import conversations_pb2 as pb
from selfrag.v1.conversations_pb2_grpc import ConversationServiceServicer

_PAGE_SIZE, _LARGEST_PAGE = 50, 500
_PAGE_TOKEN = re.compile(r"1\.([0-9]{1,17})\.([0-9a-f]{32})")


class ConversationServicer(ConversationServiceServicer):
    def __init__(self, database: Database, store: ConversationStore, settings: MemorySettings) -> None:
        self._database = database
        self._store = store
        self._settings = settings

    async def CreateConversation(
        self, request: pb.CreateConversationRequest, context: Context
    ) -> pb.CreateConversationResponse:
        if request.span_subject and not request.scope.subject:
            raise InvalidInputError("a conversation that spans its subject's others needs a subject")
        made = await self._database.write(self._store.create, request.scope, request.span_subject)
        return pb.CreateConversationResponse(conversation=made)

    async def GetConversation(
        self, request: pb.GetConversationRequest, context: Context
    ) -> pb.GetConversationResponse:
        def read(connection: sa.Connection) -> pb.GetConversationResponse:
            conversation = self._store.describe(connection, request.scope, request.id)
            own = self._store.turns(connection, request.id)
            sources = Sources(connection, request.scope)
            sources.check(own)
            parts = turns.summarised(own, self._settings.window_turns)
            return pb.GetConversationResponse(
                conversation=conversation,
                turns=[stored.turn for stored in own],
                memories=[
                    *([turns.summary(parts)] if parts else []),
                    *map(sources.attach, turns.memories(own)),
                ],
            )

        return await self._database.read(read)

    async def ListConversations(
        self, request: pb.ListConversationsRequest, context: Context
    ) -> pb.ListConversationsResponse:
        validation.check_range(request.page_size, _LARGEST_PAGE, "the page size")
        size, before = request.page_size or _PAGE_SIZE, _position(request.page_token)
        found = await self._database.read(self._store.page, request.scope, before, size + 1)
        token = _page_token(found[size - 1]) if len(found) > size else ""
        return pb.ListConversationsResponse(conversations=found[:size], next_page_token=token)

    async def DeleteConversation(
        self, request: pb.DeleteConversationRequest, context: Context
    ) -> pb.DeleteConversationResponse:
        await self._database.write(self._store.delete, request.scope, request.id)
        await self._database.purge()
        return pb.DeleteConversationResponse()

    async def AddStatement(
        self, request: pb.AddStatementRequest, context: Context
    ) -> pb.AddStatementResponse:
        raise InvalidInputError("send a statement to the gateway, which records it and then calls Remember")

    async def DeleteTurn(self, request: pb.DeleteTurnRequest, context: Context) -> pb.DeleteTurnResponse:
        await self._database.write(
            self._store.delete_turn, request.scope, request.conversation_id, request.request_id
        )
        await self._database.purge()
        return pb.DeleteTurnResponse()


def _page_token(last: pb.Conversation) -> str:
    return f"1.{last.create_time.ToMicroseconds()}.{last.id}"


def _position(page_token: str) -> Position | None:
    if not page_token:
        return None
    if found := _PAGE_TOKEN.fullmatch(page_token):
        return datetime(1970, 1, 1) + timedelta(microseconds=int(found[1])), found[2]
    raise InvalidInputError("the page token did not come from ListConversations")
