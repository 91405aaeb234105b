"""A request's conversation: its history, what it recalls, and what it leaves behind."""

from dataclasses import dataclass, field

from selfrag.gateway.peers import Peers
from selfrag.v1.conversations_pb2_grpc import ConversationServiceServicer
from selfrag.v1.gateway_pb2 import AnswerRequest, AnswerResponse
from selfrag.v1.memory_pb2 import Memory
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Turn


@dataclass(frozen=True)
class Recollection:
    in_hand: list[Passage] = field(default_factory=list)
    """What the last answer cited, where that is still current and readable."""
    memories: list[Memory] = field(default_factory=list)
    """Best first."""


@dataclass
class Conversation:
    history: list[Turn]
    """Oldest first."""

    async def recall(self, query: str, limit: int) -> Recollection:
        return Recollection()

    async def remember(self, answer: AnswerResponse) -> None:
        """Called once the answer is on the record, and before it is returned."""


async def open_conversation(peers: Peers, request: AnswerRequest) -> Conversation:
    """For a request that has a conversation id."""
    return Conversation([])


class ConversationDoor(ConversationServiceServicer):
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
