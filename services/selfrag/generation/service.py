"""Serves the language model."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from selfrag.core.errors import InvalidInputError
from selfrag.core.tokens import Group
from selfrag.generation.embedded import EmbeddedEngine
from selfrag.generation.engine import Engine, Prompt
from selfrag.generation.prompted import PromptedWriter
from selfrag.runtime.codec import encode
from selfrag.runtime.passages import headed
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.v1 import generation_pb2 as pb
from selfrag.v1 import reflection_pb2
from selfrag.v1.generation_pb2_grpc import GenerationServiceServicer
from selfrag.v1.reflection_pb2 import Reflection

_QUESTION_GROUPS = {
    reflection_pb2.GROUP_RETRIEVE: Group.RETRIEVE,
    reflection_pb2.GROUP_IS_OPEN: Group.IS_OPEN,
}


class GenerationServicer(GenerationServiceServicer):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def warm(self) -> None:
        await self._engine.complete(Prompt("Hello"), 1)

    async def Describe(self, request: pb.DescribeRequest, context: Context) -> pb.DescribeResponse:
        description = await self._engine.describe()
        return pb.DescribeResponse(model=description.model, parallel=description.parallel)

    async def Reflect(self, request: pb.ReflectRequest, context: Context) -> pb.ReflectResponse:
        if request.group not in _QUESTION_GROUPS:
            raise InvalidInputError("a question can be judged for Retrieve and IsOpen alone")
        writer, passages = await self._writer(), [headed(each) for each in request.passages]
        reflections = await writer.reflect(_QUESTION_GROUPS[request.group], request.question, passages)
        return pb.ReflectResponse(
            reflections=[encode(Reflection, each) for each in reflections], cost=writer.cost
        )

    async def RewriteQuery(
        self, request: pb.RewriteQueryRequest, context: Context
    ) -> pb.RewriteQueryResponse:
        writer = await self._writer()
        query = await writer.rewrite_query(request.question, request.tried)
        return pb.RewriteQueryResponse(query=query, cost=writer.cost)

    async def Generate(self, request: pb.GenerateRequest, context: Context) -> pb.GenerateResponse:
        writer, passages = await self._writer(), [headed(each) for each in request.passages]
        if request.plain:
            written = await writer.write_plainly(request.question, passages, request.max_new_tokens)
        else:
            written = await writer.write(request.question, passages, request.max_new_tokens, request.rejected)
        reflections = [encode(Reflection, each) for each in written.reflections]
        return pb.GenerateResponse(candidate=written.candidate, reflections=reflections, cost=writer.cost)

    async def MakeClaims(self, request: pb.MakeClaimsRequest, context: Context) -> pb.MakeClaimsResponse:
        writer, texts = await self._writer(), list(request.sentences)
        claims = [await writer.claim(request.question, texts[:at], text) for at, text in enumerate(texts)]
        return pb.MakeClaimsResponse(claims=claims, cost=writer.cost)

    async def _writer(self) -> PromptedWriter:
        return PromptedWriter(self._engine, (await self._engine.describe()).model)


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[GenerationServicer]:
    yield GenerationServicer(EmbeddedEngine(settings.generation.model, settings.models))
