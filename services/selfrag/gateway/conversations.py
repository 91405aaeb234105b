"""A request's conversation: its history, what it recalls, and what it leaves behind."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from selfrag.errors import NotFoundError
from selfrag.gateway.peers import Peers
from selfrag.gateway.recording import CallRecord, recorded
from selfrag.gateway.validation import validate_conversation_id, validate_statement
from selfrag.runtime.rpc import Context
from selfrag.text.words import words
from selfrag.v1 import conversations_pb2 as pb
from selfrag.v1.conversations_pb2_grpc import ConversationServiceServicer
from selfrag.v1.gateway_pb2 import AnswerRequest, AnswerResponse
from selfrag.v1.memory_pb2 import Memory
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.recall_pb2 import GetHistoryRequest, GetHistoryResponse, RecallRequest, RememberRequest
from selfrag.v1.scope_pb2 import Scope


@dataclass(frozen=True)
class RecallResult:
    last_cited: list[Passage] = field(default_factory=list)
    """What the last answer cited, if the caller may still read it and the collection has not changed."""
    memories: list[Memory] = field(default_factory=list)
    """Best first."""


class Conversation:
    def __init__(self, peers: Peers, request: AnswerRequest, past: GetHistoryResponse) -> None:
        self._peers = peers
        self._request = request
        self._question = request.question
        self._cited = list(past.document_ids)
        self.history = list(past.history)
        """Oldest first."""
        self._recalled: RecallResult | None = None

    def sources_of(self, standalone: str) -> list[str]:
        """The documents that a resolved question may repeat, if it has words that the user never said."""
        return self._cited if self._uses_answer_words(standalone) else []

    async def recall(self, query: str, limit: int) -> RecallResult:
        """The store is asked once, or a shadow request would recall the live answer that it repeats."""
        if self._recalled:
            return self._recalled
        asked = RecallRequest(
            scope=self._request.scope,
            conversation_id=self._request.conversation_id,
            question=self._question,
            query=query,
            limit=limit,
            filter=self._request.filter,
        )
        found = await self._peers.recall.Recall(asked)
        self._recalled = RecallResult(list(found.in_hand), list(found.memories))
        return self._recalled

    async def remember(self, answer: AnswerResponse, *, retry: bool = False) -> None:
        """Called once the answer is on the record, and before it is returned."""
        turn = RememberRequest(
            scope=self._request.scope,
            conversation_id=self._request.conversation_id,
            request_id=answer.request_id,
            text=self._question,
            answer=answer,
            retry=retry,
        )
        turn.answer.ClearField("trace")
        if self._uses_answer_words(answer.standalone_question):
            turn.answer.ClearField("standalone_question")  # It quotes an answer that may be erased.
        with suppress(NotFoundError):  # The conversation was deleted meanwhile, and the answer still stands.
            await self._peers.recall.Remember(turn)

    def _uses_answer_words(self, standalone: str) -> bool:
        """Whole words are compared, since a name may share its stem with a word that the user said."""
        said = [self._question, *(turn.text for turn in self.history if turn.role == "user")]
        return bool(set(words(standalone)) - set(words(" ".join(said))))


async def open_conversation(peers: Peers, request: AnswerRequest) -> Conversation:
    """For a request that has a conversation id."""
    asked = GetHistoryRequest(scope=request.scope, conversation_id=request.conversation_id)
    return Conversation(peers, request, await peers.recall.GetHistory(asked))


class ConversationProxy(ConversationServiceServicer):
    """Every call is recorded, and a change is committed as an attempt before it is made."""

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._store = peers.conversations

    async def CreateConversation(
        self, request: pb.CreateConversationRequest, context: Context
    ) -> pb.CreateConversationResponse:
        async with self._call("CreateConversation", request.scope) as record:
            await record.commit()
            return await self._store.CreateConversation(request)

    async def GetConversation(
        self, request: pb.GetConversationRequest, context: Context
    ) -> pb.GetConversationResponse:
        async with self._call("GetConversation", request.scope, request.id):
            return await self._store.GetConversation(request)

    async def ListConversations(
        self, request: pb.ListConversationsRequest, context: Context
    ) -> pb.ListConversationsResponse:
        async with self._call("ListConversations", request.scope):
            return await self._store.ListConversations(request)

    async def DeleteConversation(
        self, request: pb.DeleteConversationRequest, context: Context
    ) -> pb.DeleteConversationResponse:
        async with self._call("DeleteConversation", request.scope, request.id) as record:
            await record.commit()
            return await self._store.DeleteConversation(request)

    async def AddStatement(
        self, request: pb.AddStatementRequest, context: Context
    ) -> pb.AddStatementResponse:
        scope, conversation_id = request.scope, request.conversation_id
        async with self._call("AddStatement", scope, conversation_id) as record:
            validate_statement(request.text)
            record.describe(statement=request.text)
            await record.commit()
            await self._peers.recall.Remember(
                RememberRequest(
                    scope=scope,
                    conversation_id=conversation_id,
                    request_id=record.request_id,
                    text=request.text,
                )
            )
            return pb.AddStatementResponse(request_id=record.request_id)

    async def DeleteTurn(self, request: pb.DeleteTurnRequest, context: Context) -> pb.DeleteTurnResponse:
        async with self._call("DeleteTurn", request.scope, request.conversation_id) as record:
            await record.commit()
            return await self._store.DeleteTurn(request)

    @asynccontextmanager
    async def _call(
        self, method: str, scope: Scope, conversation_id: str | None = None
    ) -> AsyncIterator[CallRecord]:
        async with recorded(self._peers, scope, method) as record:
            if conversation_id is not None:
                validate_conversation_id(conversation_id)
                record.describe(conversation_id=conversation_id)
            yield record
            record.finish()
            await record.commit()
