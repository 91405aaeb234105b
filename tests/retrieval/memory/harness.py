"""Calls the retrieval service as the gateway does, with answers that a test composes."""

import secrets
from contextlib import asynccontextmanager

import pytest

from selfrag.runtime.settings import Settings
from selfrag.text.passages import sentences
from selfrag.v1 import conversations_pb2 as public
from selfrag.v1 import recall_pb2 as inner
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.events_pb2 import Target
from selfrag.v1.gateway_pb2 import AnswerResponse, Segment
from selfrag.v1.memory_pb2 import MemoryKind
from selfrag.v1.scope_pb2 import Scope
from tests.retrieval.harness import Caller, WordEmbedder, running

both_databases = pytest.mark.parametrize(
    "database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)], indirect=True
)

ABSTENTION = AnswerResponse(text="I found nothing.", outcome=trace.OUTCOME_ABSTAINED, retrieved=True)


def segment(text, *passages, outcome=trace.OUTCOME_SUPPORTED, support=0.9):
    citations = [sentences(passage)[0].cite() for passage in passages]
    return Segment(text=text, outcome=outcome, support=support, citations=citations)


def answer(*segments, **fields):
    text = " ".join(segment.text for segment in segments)
    return AnswerResponse(text=text, segments=segments, outcome=segments[0].outcome, **fields)


def kinds(memories):
    return [MemoryKind.Name(memory.kind).removeprefix("MEMORY_KIND_").lower() for memory in memories]


def texts(memories, kind):
    return [memory.text for memory, named in zip(memories, kinds(memories), strict=True) if named == kind]


class User:
    def __init__(self, servicer, **scope):
        self.servicer = servicer
        self._fields = {"tenant": "acme", "collection": "default", "end_user": "ana"} | scope
        self.scope = Scope(**self._fields)
        self.documents = Caller(servicer, self.scope.tenant, self.scope.collection, self.scope.groups)

    def scoped(self, **scope):
        return User(self.servicer, **(self._fields | scope))

    async def call(self, method, **fields):
        kind = getattr(public, f"{method}Request", None) or getattr(inner, f"{method}Request")
        return await getattr(self.servicer, method)(kind(scope=self.scope, **fields), None)

    async def create(self, **options):
        return (await self.call("CreateConversation", **options)).conversation.id

    async def get(self, conversation):
        return await self.call("GetConversation", id=conversation)

    async def ids(self):
        return [conversation.id for conversation in (await self.call("ListConversations")).conversations]

    async def say(self, conversation, text, answer=None, request_id=None):
        """Add a turn, and return its request id. With no answer it is a statement."""
        request_id = request_id or secrets.token_hex(16)
        await self.call(
            "Remember", conversation_id=conversation, request_id=request_id, text=text, answer=answer
        )
        return request_id

    async def passage(self, document_id):
        found = await self.documents.search("any", limit=200)
        return next(passage for passage in found if passage.document_id == document_id)

    async def ask(self, conversation, question, reply, document_id):
        """Add a turn whose answer the document supports."""
        cited = segment(reply, await self.passage(document_id))
        return await self.say(conversation, question, answer(cited, retrieved=True))

    async def history(self, conversation):
        found = await self.call("GetHistory", conversation_id=conversation)
        return [(turn.role, turn.text) for turn in found.history]

    async def recall(self, conversation, query, limit=10, **fields):
        return await self.call("Recall", conversation_id=conversation, query=query, limit=limit, **fields)

    async def erase(self, dry_run=False, **target):
        return (await self.call("EraseTurns", target=Target(**target), dry_run=dry_run)).turns


@asynccontextmanager
async def serving(base, indexes, embedder=None, **memory):
    """Yield a user of a retrieval service with these memory settings."""
    settings = Settings(**base, memory=memory)
    async with running(settings, embedder or WordEmbedder(width=512), indexes) as caller:
        yield User(caller.servicer)
