"""The calls on conversations, reached as `Client.conversations`."""

from collections.abc import Iterator

from selfrag.client.connection import Connection
from selfrag.v1 import conversations_pb2 as pb
from selfrag.v1.conversations_pb2_grpc import ConversationServiceStub
from selfrag.v1.scope_pb2 import Scope


class ConversationClient:
    def __init__(self, connection: Connection, scope: Scope) -> None:
        self._call = connection.call
        self._stub = ConversationServiceStub(connection.channel)
        self._scope = scope

    def create(self, *, span_subject: bool = False) -> pb.Conversation:
        """With `span_subject`, it also recalls from the end user's other conversations about the subject."""
        request = pb.CreateConversationRequest(scope=self._scope, span_subject=span_subject)
        return self._call(self._stub.CreateConversation, request).conversation

    def get(self, conversation_id: str) -> pb.GetConversationResponse:
        """The conversation with its turns and memories."""
        request = pb.GetConversationRequest(scope=self._scope, id=conversation_id)
        return self._call(self._stub.GetConversation, request)

    def list(self) -> Iterator[pb.Conversation]:
        """The latest first. With a subject in the scope, only those about it."""
        request = pb.ListConversationsRequest(scope=self._scope)
        while True:
            page = self._call(self._stub.ListConversations, request)
            yield from page.conversations
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def delete(self, conversation_id: str) -> None:
        request = pb.DeleteConversationRequest(scope=self._scope, id=conversation_id)
        self._call(self._stub.DeleteConversation, request)

    def tell(self, conversation_id: str, text: str) -> str:
        """Add a fact as a turn that gets no answer, and return its request id."""
        request = pb.AddStatementRequest(scope=self._scope, conversation_id=conversation_id, text=text)
        return self._call(self._stub.AddStatement, request).request_id

    def delete_turn(self, conversation_id: str, request_id: str) -> None:
        request = pb.DeleteTurnRequest(
            scope=self._scope, conversation_id=conversation_id, request_id=request_id
        )
        self._call(self._stub.DeleteTurn, request)
