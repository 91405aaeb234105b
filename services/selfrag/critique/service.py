"""Serves the critics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from selfrag.algorithm.codec import decode, encode, encode_enum
from selfrag.algorithm.scores import support_score
from selfrag.algorithm.steps import SentenceRole
from selfrag.algorithm.tokens import Form
from selfrag.critique.aggregator import DEFAULT_PATH, Aggregator, probability
from selfrag.critique.conflicts import ConflictFinder
from selfrag.critique.form import FormCritic
from selfrag.critique.paraphrases import ParaphraseCritic
from selfrag.critique.planted import PlantedCritic
from selfrag.critique.quotes import Quoter
from selfrag.critique.relevance import RelevanceCritic
from selfrag.critique.retrieve import RetrieveCritic
from selfrag.critique.roles import RoleCritic
from selfrag.critique.signals import kind_of, signals_of
from selfrag.critique.support import Support, SupportCritic
from selfrag.critique.utility import UtilityCritic
from selfrag.inference.encoder import Encoder
from selfrag.inference.worker import infer
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.text.control_tokens import has_reflection_token
from selfrag.text.passages import with_heading
from selfrag.v1 import critique_pb2 as pb
from selfrag.v1 import trace_pb2
from selfrag.v1.critique_pb2_grpc import CritiqueServiceServicer
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.reflection_pb2 import Reflection

if TYPE_CHECKING:
    from selfrag.critique.judge import ChatJudge

# Several critics embed the same question, and many questions lead to the same sentences.
_CACHED_EMBEDDINGS = 8192


@dataclass(frozen=True)
class _RequestedForm:
    form: Form


class CritiqueServicer(CritiqueServiceServicer):
    def __init__(self, settings: Settings, judge: "ChatJudge | None") -> None:
        names, models = settings.critique, settings.models
        embedder = Encoder("embedder", names.retrieve_model, models, cached_texts=_CACHED_EMBEDDINGS)
        entailment = Encoder("entailment", names.support_model, models)
        self._aggregator = Aggregator(names.aggregator or DEFAULT_PATH)
        self._retrieve = RetrieveCritic(embedder)
        self._role = RoleCritic(embedder)
        self._form = FormCritic(embedder)
        self._relevance = RelevanceCritic(Encoder("reranker", names.relevance_model, models))
        self._support = SupportCritic(entailment, self._relevance, self._aggregator, names.support_layout)
        self._utility = UtilityCritic(Encoder("reader", names.utility_model, models))
        self._planted = PlantedCritic(embedder, self._support, enabled=names.skip_planted)
        self._quoter = Quoter(
            self._relevance, self._utility, embedder, self._aggregator, self._planted.is_planted
        )
        self._conflicts = ConflictFinder(self._quoter, self._support)
        self._paraphrases = ParaphraseCritic(self._quoter, self._support)
        self._judge = judge

    async def warm(self) -> None:
        await infer(self._retrieve.judge, "Ready?")
        await infer(self._form.judge, "Ready?")
        await infer(self._role.judge, "Ready.", [])
        await infer(self._relevance.judge, "Ready?", "Ready.")
        await infer(self._support.judge, "Ready.", "Ready.", [Passage(text="Ready.")])
        await infer(self._planted.removed_from, [Passage(text="Ready.")])
        await infer(self._utility.read, "Ready?", "Ready.")

    async def JudgeRetrieve(
        self, request: pb.JudgeRetrieveRequest, context: Context
    ) -> pb.JudgeRetrieveResponse:
        judged = await infer(self._retrieve.judge, request.question.text)
        return pb.JudgeRetrieveResponse(reflections=[encode(Reflection, judged)])

    async def JudgeRelevance(
        self, request: pb.JudgeRelevanceRequest, context: Context
    ) -> pb.JudgeRelevanceResponse:
        response = pb.JudgeRelevanceResponse()
        for passage in request.passages:
            judged = await infer(self._relevance.judge, request.query, with_heading(passage), request.context)
            response.reflections.append(encode(Reflection, judged))
        return response

    async def JudgeSupport(
        self, request: pb.JudgeSupportRequest, context: Context
    ) -> pb.JudgeSupportResponse:
        passages = list(request.passages)
        role = (
            await infer(self._judge_role, request.text, passages) if request.drafted else SentenceRole.CLAIM
        )
        if role is not SentenceRole.CLAIM:
            return pb.JudgeSupportResponse(role=encode_enum(trace_pb2.SentenceRole.DESCRIPTOR, role))
        judged = await infer(self._judge_support, request, passages)
        support, *others = judged.reflections
        # The judge is skipped for a yes or no, whose confidence was fitted to the small critic's output.
        if self._judge and judged.cited and not request.within:
            support = await self._judge.judge(
                request.claim, await infer(self._planted.removed_from, passages)
            )
        return pb.JudgeSupportResponse(
            reflections=[encode(Reflection, reflection) for reflection in (support, *others)],
            citations=[sentence.cite() for sentence in judged.cited],
            signals=judged.signals,
            support=support_score([support]) or 0,
        )

    def _judge_role(self, text: str, passages: list[Passage]) -> SentenceRole:
        """Framing is released unchecked, so it must not be a way for planted text into an answer."""
        role = SentenceRole.CLAIM if has_reflection_token(text) else self._role.judge(text, passages)
        repeats = role is SentenceRole.FRAMING and self._planted.is_repeated_in(text, passages)
        return SentenceRole.CLAIM if repeats else role

    def _judge_support(self, request: pb.JudgeSupportRequest, passages: list[Passage]) -> Support:
        """Only the cited sentences are checked for planted text, until one of them turns out to be."""
        judge = partial(self._support.judge, request.text, request.claim, within=request.within)
        judged = judge([] if request.drafted and has_reflection_token(request.text) else passages)
        if not (planted := sum(map(self._planted.is_planted, judged.cited))):
            return judged
        # The entailment model gives some support to words that it finds nowhere, such as a made-up name.
        repeats = self._planted.is_repeated_in(request.text, passages)
        judged = judge([] if repeats else self._planted.removed_from(passages))
        return replace(judged, signals=judged.signals | {"planted": planted})

    async def JudgeUtility(
        self, request: pb.JudgeUtilityRequest, context: Context
    ) -> pb.JudgeUtilityResponse:
        # The reader can only point at words of a passage, and a choice need not be among them.
        if request.question.choices:
            return pb.JudgeUtilityResponse()
        answer = " ".join([*request.question.prefix, request.text])
        judged = await infer(self._utility.judge, request.question.text, answer, request.passages)
        return pb.JudgeUtilityResponse(reflections=[encode(Reflection, judged)])

    async def Complete(self, request: pb.CompleteRequest, context: Context) -> pb.CompleteResponse:
        text = await infer(self._utility.complete, request.question.text, request.text, request.passages)
        return pb.CompleteResponse(text=text)

    async def Quote(self, request: pb.QuoteRequest, context: Context) -> pb.QuoteResponse:
        return await infer(self._quoter.quote, request, decode(_RequestedForm, request).form)

    async def JudgeForm(self, request: pb.JudgeFormRequest, context: Context) -> pb.JudgeFormResponse:
        judged, parts = await infer(self._form.judge, request.question.text)
        return pb.JudgeFormResponse(reflections=[encode(Reflection, judged)] if judged else [], parts=parts)

    async def FindConflict(
        self, request: pb.FindConflictRequest, context: Context
    ) -> pb.FindConflictResponse:
        return await infer(self._conflicts.find, request)

    async def FindParaphrases(
        self, request: pb.FindParaphrasesRequest, context: Context
    ) -> pb.FindParaphrasesResponse:
        found = await infer(self._paraphrases.find, request.question, request.others)
        return pb.FindParaphrasesResponse(paraphrases=found)

    async def Aggregate(self, request: pb.AggregateRequest, context: Context) -> pb.AggregateResponse:
        signals = signals_of(request.candidate, request.steps)
        confidence = probability(self._aggregator.log_odds(kind_of(request.candidate), signals))
        return pb.AggregateResponse(
            confidence=confidence, signals=signals, aggregator=self._aggregator.identity
        )


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[CritiqueServicer]:
    if not settings.critique.judge:
        yield CritiqueServicer(settings, judge=None)
        return

    # Imported late, so that a start without a judge does not wait for an HTTP client to load.
    import httpx2

    from selfrag.critique.judge import ChatJudge

    async with httpx2.AsyncClient() as http:
        yield CritiqueServicer(settings, ChatJudge(http, settings.critique.judge))
