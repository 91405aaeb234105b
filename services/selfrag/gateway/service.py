"""Serves the public API."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager

from selfrag.algorithm import policy as algorithm
from selfrag.algorithm.codec import decode
from selfrag.algorithm.policy_overrides import parse_policy, resolve_policy
from selfrag.errors import AlreadyExistsError, ConflictError
from selfrag.gateway.actions.state import RequestState
from selfrag.gateway.answering import run_loop, settle_policy
from selfrag.gateway.audit import AuditProxy
from selfrag.gateway.changed_sources import changed_sources
from selfrag.gateway.conversations import ConversationProxy, open_conversation
from selfrag.gateway.documents import DocumentProxy
from selfrag.gateway.identity.interceptor import AuthInterceptor
from selfrag.gateway.identity.keys import KeyProxy
from selfrag.gateway.judging import judge
from selfrag.gateway.peers import Peers, connect
from selfrag.gateway.recording import recorded
from selfrag.gateway.shadow import Shadows, open_shadows
from selfrag.gateway.validation import (
    validate_feedback,
    validate_judgment,
    validate_question,
    validate_verification,
)
from selfrag.gateway.verifying import verify
from selfrag.runtime.local_channel import LocalChannel
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.v1 import gateway_pb2 as pb
from selfrag.v1.gateway_pb2_grpc import GatewayServiceServicer
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.recorder_pb2 import AppendFeedbackRequest, FindAnswerRequest, FindAnswerResponse

AnswerStream = AsyncGenerator[pb.StreamAnswerResponse]


class GatewayServicer(GatewayServiceServicer):
    def __init__(self, peers: Peers, policy: Policy, shadows: Shadows) -> None:
        self._peers = peers
        self._policy = policy
        self._shadows = shadows

    async def Answer(self, request: pb.AnswerRequest, context: Context) -> pb.AnswerResponse:
        [last] = [part async for part in self._answer_idempotently(request, streaming=False)]
        return last.answer

    def StreamAnswer(self, request: pb.AnswerRequest, context: Context) -> AnswerStream:
        return self._answer_idempotently(request, streaming=True)

    async def Verify(self, request: pb.VerifyRequest, context: Context) -> pb.VerifyResponse:
        async with recorded(self._peers, request.scope, "Verify") as record:
            validate_verification(request)
            policy = resolve_policy(request.policy, self._policy)
            record.describe(verify=request, policy=policy)
            response = await verify(self._peers, record, request, decode(algorithm.Policy, policy))
            record.finish(verification=response)
            response.receipt.CopyFrom(await record.commit())
            return response

    async def Judge(self, request: pb.JudgeRequest, context: Context) -> pb.JudgeResponse:
        async with recorded(self._peers, request.scope, "Judge") as record:
            validate_judgment(request)
            response = await judge(self._peers, record, request)
            record.finish()
            response.receipt.CopyFrom(await record.commit())
            return response

    async def GetAnswer(self, request: pb.GetAnswerRequest, context: Context) -> pb.GetAnswerResponse:
        asked = FindAnswerRequest(scope=request.scope, request_id=request.request_id)
        found = await self._peers.recorder.FindAnswer(asked)
        request.scope.collection = found.collection
        found.answer.changed_sources.extend(await changed_sources(self._peers, request.scope, found.answer))
        return pb.GetAnswerResponse(answer=_answer_of(found, explain=request.explain))

    async def SendFeedback(
        self, request: pb.SendFeedbackRequest, context: Context
    ) -> pb.SendFeedbackResponse:
        validate_feedback(request.feedback)
        asked = AppendFeedbackRequest(
            scope=request.scope, request_id=request.request_id, feedback=request.feedback
        )
        return pb.SendFeedbackResponse(receipt=(await self._peers.recorder.AppendFeedback(asked)).receipt)

    async def _answer_idempotently(self, request: pb.AnswerRequest, *, streaming: bool) -> AnswerStream:
        """Return the recorded answer if an earlier or a concurrent request used the same idempotency key."""
        retry = FindAnswerRequest(scope=request.scope, retry=request)
        answer = await self._find(retry, explain=request.explain) if request.idempotency_key else None
        if answer is None:
            sent = False
            try:
                async with aclosing(self._answer(request, streaming=streaming)) as parts:
                    async for part in parts:
                        sent = True
                        yield part
                return
            except AlreadyExistsError as error:
                answer = None if sent else await self._find(retry, explain=request.explain)
                if answer is None:
                    raise ConflictError(f"{error}; send it again to get that answer") from None
        if request.conversation_id:  # The first attempt may have failed between its record and its turn.
            await (await open_conversation(self._peers, request)).remember(answer, retry=True)
        for segment in answer.segments if streaming else ():
            yield pb.StreamAnswerResponse(segment=segment)
        yield pb.StreamAnswerResponse(answer=answer)

    async def _answer(self, request: pb.AnswerRequest, *, streaming: bool) -> AnswerStream:
        async with recorded(self._peers, request.scope, "Answer") as record:
            validate_question(request)
            resolve_policy(request.policy, self._policy)  # Refuses a bad policy before any model loads.
            record.describe(answer=request, closed=bool(request.choices))
            record.idempotency_key = request.idempotency_key
            policy = await settle_policy(self._peers, request, self._policy, record)
            conversation = await open_conversation(self._peers, request) if request.conversation_id else None
            state = RequestState(self._peers, request, policy, conversation)
            async with aclosing(state), aclosing(run_loop(state, record)) as parts:
                async for part in parts:
                    if part.HasField("answer"):
                        part.answer.receipt.CopyFrom(await record.commit())
                        last = part
                    elif streaming:
                        await record.commit()
                        yield part
        if conversation:
            await conversation.remember(last.answer)
        yield last
        self._shadows.offer(state, record.request_id)

    async def _find(self, asked: FindAnswerRequest, *, explain: bool) -> pb.AnswerResponse | None:
        return _answer_of(await self._peers.recorder.FindAnswer(asked), explain=explain)


def _answer_of(found: FindAnswerResponse, *, explain: bool) -> pb.AnswerResponse | None:
    if not explain and found.answer.trace:
        found.answer.ClearField("trace")
    return found.answer if found.HasField("answer") else None


@asynccontextmanager
async def open_service(
    settings: Settings, addresses: Mapping[str, str | LocalChannel], candidate: str | LocalChannel | None
) -> AsyncIterator[tuple[list[object], AuthInterceptor]]:
    policy = parse_policy(settings.policy)
    resolve_policy(Policy(), policy)
    async with (
        connect(addresses, settings.tls) as peers,
        open_shadows(settings, policy, addresses, candidate) as shadows,
    ):
        auth = AuthInterceptor(settings, peers, shadows)
        proxies = [
            DocumentProxy(peers),
            AuditProxy(peers),
            ConversationProxy(peers),
            KeyProxy(peers, auth.keys),
        ]
        yield [GatewayServicer(peers, policy, shadows), *proxies], auth
