"""Serves the critics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from selfrag.core.scores import support_score
from selfrag.critique.quotes import next_quote
from selfrag.critique.relevance import RelevanceCritic
from selfrag.critique.retrieve import RetrieveCritic
from selfrag.critique.support import SupportCritic
from selfrag.critique.utility import UtilityCritic
from selfrag.runtime.codec import encode
from selfrag.runtime.models.encoder import Encoder
from selfrag.runtime.models.worker import infer
from selfrag.runtime.passages import headed
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.v1 import critique_pb2 as pb
from selfrag.v1.critique_pb2_grpc import CritiqueServiceServicer
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.reflection_pb2 import Reflection
from selfrag.v1.trace_pb2 import Candidate


class CritiqueServicer(CritiqueServiceServicer):
    def __init__(
        self,
        retrieve: RetrieveCritic,
        relevance: RelevanceCritic,
        support: SupportCritic,
        utility: UtilityCritic,
    ) -> None:
        self._retrieve = retrieve
        self._relevance = relevance
        self._support = support
        self._utility = utility

    async def warm(self) -> None:
        await infer(self._retrieve.judge, "Ready?")
        await infer(self._relevance.judge, "Ready?", "Ready.")
        await infer(self._support.judge, "Ready.", "Ready.", [Passage(text="Ready.")])
        await infer(self._utility.read, "Ready?", "Ready.")

    async def JudgeRetrieve(
        self, request: pb.JudgeRetrieveRequest, context: Context
    ) -> pb.JudgeRetrieveResponse:
        judged = await infer(self._retrieve.judge, request.question.text)
        return pb.JudgeRetrieveResponse(reflections=[encode(Reflection, judged)])

    async def JudgeRelevance(
        self, request: pb.JudgeRelevanceRequest, context: Context
    ) -> pb.JudgeRelevanceResponse:
        judged = [
            await infer(self._relevance.judge, request.query, headed(each), request.context)
            for each in request.passages
        ]
        return pb.JudgeRelevanceResponse(reflections=[encode(Reflection, each) for each in judged])

    async def JudgeSupport(
        self, request: pb.JudgeSupportRequest, context: Context
    ) -> pb.JudgeSupportResponse:
        judged = await infer(self._support.judge, request.text, request.claim, list(request.passages))
        return pb.JudgeSupportResponse(
            reflections=[encode(Reflection, each) for each in judged.reflections],
            citations=[sentence.cite() for sentence in judged.cited],
            support=support_score(judged.reflections) or 0,
        )

    async def JudgeUtility(
        self, request: pb.JudgeUtilityRequest, context: Context
    ) -> pb.JudgeUtilityResponse:
        # A choice need not be words of the passage, and a reader can point at nothing else.
        if request.question.choices:
            return pb.JudgeUtilityResponse()
        answer = " ".join([*request.question.prefix, request.text])
        judged = await infer(self._utility.judge, request.question.text, answer, request.passages)
        return pb.JudgeUtilityResponse(reflections=[encode(Reflection, judged)])

    async def Complete(self, request: pb.CompleteRequest, context: Context) -> pb.CompleteResponse:
        text = await infer(self._utility.complete, request.question.text, request.text, request.passages)
        return pb.CompleteResponse(text=text)

    async def Quote(self, request: pb.QuoteRequest, context: Context) -> pb.QuoteResponse:
        asked = request.question
        quote = await infer(
            next_quote, asked.text, asked.prefix, request.draft, request.passage, self._relevance
        )
        if quote is None:
            return pb.QuoteResponse()
        candidate = Candidate(text=quote.sentence.text, final=quote.final)
        return pb.QuoteResponse(candidate=candidate, citation=quote.sentence.cite())


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[CritiqueServicer]:
    names, models = settings.critique, settings.models
    yield CritiqueServicer(
        RetrieveCritic(Encoder("embedder", names.retrieve_model, models)),
        RelevanceCritic(Encoder("reranker", names.relevance_model, models)),
        SupportCritic(Encoder("entailment", names.support_model, models), names.support_layout),
        UtilityCritic(Encoder("reader", names.utility_model, models)),
    )
