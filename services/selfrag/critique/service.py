"""Serves the critics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from selfrag.core.scores import support_score
from selfrag.core.tokens import Form
from selfrag.critique.aggregator import DEFAULT_PATH, Aggregator, probability
from selfrag.critique.form import FormCritic
from selfrag.critique.quotes import Quoter
from selfrag.critique.relevance import RelevanceCritic
from selfrag.critique.retrieve import RetrieveCritic
from selfrag.critique.signals import kind_of, signals_of
from selfrag.critique.support import SupportCritic
from selfrag.critique.utility import UtilityCritic
from selfrag.runtime.codec import decode, encode
from selfrag.runtime.models.encoder import Encoder
from selfrag.runtime.models.worker import infer
from selfrag.runtime.passages import headed
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.v1 import critique_pb2 as pb
from selfrag.v1.critique_pb2_grpc import CritiqueServiceServicer
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.reflection_pb2 import Reflection


@dataclass(frozen=True)
class _Wanted:
    form: Form


class CritiqueServicer(CritiqueServiceServicer):
    def __init__(
        self,
        retrieve: RetrieveCritic,
        relevance: RelevanceCritic,
        support: SupportCritic,
        utility: UtilityCritic,
        aggregator: Aggregator,
    ) -> None:
        self._retrieve = retrieve
        self._relevance = relevance
        self._support = support
        self._utility = utility
        self._aggregator = aggregator
        self._form = FormCritic(retrieve.encoder)
        self._quoter = Quoter(relevance, utility, retrieve.encoder, aggregator)

    async def warm(self) -> None:
        await infer(self._retrieve.judge, "Ready?")
        await infer(self._form.judge, "Ready?")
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
        judged = await infer(
            self._support.judge, request.text, request.claim, list(request.passages), request.within
        )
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
        return await infer(self._quoter.quote, request, decode(_Wanted, request).form)

    async def JudgeForm(self, request: pb.JudgeFormRequest, context: Context) -> pb.JudgeFormResponse:
        judged, parts = await infer(self._form.judge, request.question.text)
        return pb.JudgeFormResponse(reflections=[encode(Reflection, judged)] if judged else [], parts=parts)

    async def Aggregate(self, request: pb.AggregateRequest, context: Context) -> pb.AggregateResponse:
        signals = signals_of(request.candidate, request.steps)
        confidence = probability(self._aggregator.log_odds(kind_of(request.candidate), signals))
        return pb.AggregateResponse(
            confidence=confidence, signals=signals, aggregator=self._aggregator.identity
        )


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[CritiqueServicer]:
    names, models = settings.critique, settings.models
    yield CritiqueServicer(
        RetrieveCritic(Encoder("embedder", names.retrieve_model, models)),
        RelevanceCritic(Encoder("reranker", names.relevance_model, models)),
        SupportCritic(Encoder("entailment", names.support_model, models), names.support_layout),
        UtilityCritic(Encoder("reader", names.utility_model, models)),
        Aggregator(names.aggregator or DEFAULT_PATH),
    )
