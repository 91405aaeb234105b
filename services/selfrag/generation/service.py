"""Serves the language model."""

import re
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from selfrag.algorithm.codec import encode, encode_enum
from selfrag.algorithm.tokens import Group
from selfrag.errors import InvalidInputError
from selfrag.generation.backends import open_engine
from selfrag.generation.demonstrations import Demonstrations
from selfrag.generation.engine import Chat, Description, Engine
from selfrag.generation.native import NativeWriter
from selfrag.generation.prompted import PromptedWriter
from selfrag.generation.seq2seq import Seq2SeqWriter
from selfrag.generation.writer import Writer
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.v1 import generation_pb2 as pb
from selfrag.v1 import reflection_pb2
from selfrag.v1.generation_pb2_grpc import GenerationServiceServicer
from selfrag.v1.reflection_pb2 import Reflection
from selfrag.v1.trace_pb2 import Generator

_GROUPS = {encode_enum(reflection_pb2.Group.DESCRIPTOR, group): group for group in Group}
_SMALL_FAMILY = re.compile(r"\bm?t5\b|\bmt0\b", re.IGNORECASE)


class GenerationServicer(GenerationServiceServicer):
    def __init__(
        self,
        engine: Engine,
        backend: str,
        demonstrations: Demonstrations | None = None,
        profile: str | None = None,
    ) -> None:
        self._profile = profile
        self._engine = engine
        self._backend = backend
        self._demonstrations = demonstrations or Demonstrations()

    async def warm(self) -> None:
        await self._engine.complete(Chat("Hello"), 1)

    async def Describe(self, request: pb.DescribeRequest, context: Context) -> pb.DescribeResponse:
        description = await self._engine.describe()
        return pb.DescribeResponse(
            model=description.model,
            parallel=description.parallel,
            generator=self._generator(description),
            small=self._is_small(description),
            drafts=not (self._is_small(description) or description.markers),
        )

    async def Reflect(self, request: pb.ReflectRequest, context: Context) -> pb.ReflectResponse:
        if request.group not in _GROUPS:
            raise InvalidInputError(f"there is no reflection group {request.group}")
        writer = await self._writer()
        reflections = await writer.reflect(_GROUPS[request.group], request)
        return pb.ReflectResponse(
            reflections=[encode(Reflection, reflection) for reflection in reflections],
            cost=self._cost(writer),
        )

    async def RewriteQuery(
        self, request: pb.RewriteQueryRequest, context: Context
    ) -> pb.RewriteQueryResponse:
        writer = await self._writer()
        query = await writer.rewrite_query(request.question, request.tried)
        return pb.RewriteQueryResponse(query=query, cost=self._cost(writer))

    async def Resolve(self, request: pb.ResolveRequest, context: Context) -> pb.ResolveResponse:
        writer = await self._writer()
        return pb.ResolveResponse(question=await writer.resolve(request.question), cost=self._cost(writer))

    async def Generate(self, request: pb.GenerateRequest, context: Context) -> pb.GenerateResponse:
        writer = await self._writer()
        written = await (writer.write_plainly if request.plain else writer.write)(request)
        reflections = [encode(Reflection, reflection) for reflection in written.reflections]
        return pb.GenerateResponse(
            candidate=written.candidate, reflections=reflections, cost=self._cost(writer)
        )

    async def Draft(self, request: pb.DraftRequest, context: Context) -> AsyncIterator[pb.DraftResponse]:
        writer = await self._writer()
        no_usage = self._cost(writer)
        async with aclosing(writer.draft(request)) as sentences:
            async for sentence in sentences:
                yield pb.DraftResponse(sentence=sentence, cost=no_usage)
        yield pb.DraftResponse(cost=self._cost(writer))

    async def Repair(self, request: pb.RepairRequest, context: Context) -> pb.RepairResponse:
        writer = await self._writer()
        return pb.RepairResponse(sentence=await writer.repair(request), cost=self._cost(writer))

    async def Explain(self, request: pb.ExplainRequest, context: Context) -> pb.ExplainResponse:
        writer, shown = await self._writer(), self._demonstrations
        written = await writer.explain(request, shown.for_question(request.question.text))
        cost = self._cost(writer)
        cost.prompt_version += f"+{shown.digest}" if shown.digest else ""
        return pb.ExplainResponse(rationale=next(iter(written), None), sentences=written[1:], cost=cost)

    async def MakeClaims(self, request: pb.MakeClaimsRequest, context: Context) -> pb.MakeClaimsResponse:
        writer, texts = await self._writer(), list(request.sentences)
        claims = [await writer.claim(request.question, texts[:at], text) for at, text in enumerate(texts)]
        return pb.MakeClaimsResponse(claims=claims, cost=self._cost(writer))

    async def _writer(self) -> Writer:
        description = await self._engine.describe()
        native = Seq2SeqWriter if description.encoder_decoder else NativeWriter
        kind = native if description.markers else PromptedWriter
        return kind(self._engine, description, small=self._is_small(description))

    def _is_small(self, description: Description) -> bool:
        """Whether the model gets the small profile. That depends on the model, and not on its backend."""
        if self._profile:
            return self._profile == "small"
        # A fine-tuned checkpoint is named after its folder, so its architecture counts too.
        return description.encoder_decoder or bool(_SMALL_FAMILY.search(description.model.rpartition("@")[0]))

    def _cost(self, writer: Writer) -> pb.Cost:
        generator = self._generator(writer.description)
        return pb.Cost(usage=writer.usage, prompt_version=writer.prompt_version, generator=generator)

    def _generator(self, described: Description) -> Generator:
        return Generator(
            model=described.model,
            backend=self._backend,
            native=bool(described.markers),
            top_logprobs=described.top_logprobs,
            window=described.window,
        )


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[GenerationServicer]:
    path = settings.generation.demonstrations
    demonstrations = Demonstrations.load(path) if path else None
    async with open_engine(settings) as engine:
        yield GenerationServicer(
            engine, settings.generation.backend, demonstrations, settings.generation.profile
        )
