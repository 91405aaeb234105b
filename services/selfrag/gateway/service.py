"""Serves the public API."""

import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager

from selfrag.core import policy as core
from selfrag.gateway.admission import admit_question, admit_verification
from selfrag.gateway.answering import stream_answer
from selfrag.gateway.documents import DocumentDoor
from selfrag.gateway.peers import Peers, connect
from selfrag.gateway.verifying import verify
from selfrag.runtime.codec import decode
from selfrag.runtime.policies import parse_policy, resolve_policy
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.v1 import gateway_pb2 as pb
from selfrag.v1.gateway_pb2_grpc import GatewayServiceServicer
from selfrag.v1.generation_pb2 import DescribeRequest
from selfrag.v1.policy_pb2 import Policy


class GatewayServicer(GatewayServiceServicer):
    def __init__(self, peers: Peers, policy: Policy) -> None:
        self._peers = peers
        self._policy = policy

    async def Answer(self, request: pb.AnswerRequest, context: Context) -> pb.AnswerResponse:
        messages = [message async for message in self.StreamAnswer(request, context)]
        return messages[-1].answer

    async def StreamAnswer(
        self, request: pb.AnswerRequest, context: Context
    ) -> AsyncGenerator[pb.StreamAnswerResponse]:
        admit_question(request)
        resolve_policy(request.policy, self._policy)  # Refuses a bad policy before any model loads.
        generator = await self._peers.generation.Describe(DescribeRequest(scope=request.scope))
        policy = resolve_policy(request.policy, self._policy, parallel=generator.parallel)
        async with aclosing(stream_answer(self._peers, uuid.uuid4().hex, request, policy)) as messages:
            async for message in messages:
                yield message

    async def Verify(self, request: pb.VerifyRequest, context: Context) -> pb.VerifyResponse:
        admit_verification(request)
        policy = decode(core.Policy, resolve_policy(request.policy, self._policy))
        return await verify(self._peers, uuid.uuid4().hex, request, policy)


@asynccontextmanager
async def open_service(settings: Settings, addresses: Mapping[str, str]) -> AsyncIterator[list[object]]:
    policy = parse_policy(settings.policy)
    resolve_policy(Policy(), policy)
    async with connect(addresses) as peers:
        yield [GatewayServicer(peers, policy), DocumentDoor(peers)]
