"""The loop with scripted models, in one thread, with no gRPC and no database."""

import asyncio
from types import SimpleNamespace

import pytest

from selfrag.client.connection import as_policy
from selfrag.gateway.service import GatewayServicer
from selfrag.gateway.shadow import Shadows
from selfrag.runtime.settings import Settings
from selfrag.selection.service import SelectionServicer
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.policy_pb2 import STRATEGY_PLAIN, STRATEGY_SELF_RAG, Policy
from selfrag.v1.recorder_pb2 import AppendResponse, ListVerdictsResponse
from tests.support import scripted

CONTEXT = SimpleNamespace(invocation_metadata=tuple)


class DirectStub:
    """Calls a servicer as a gRPC stub would."""

    def __init__(self, servicer):
        self._servicer = servicer

    def __getattr__(self, method):
        return lambda request, timeout=None: getattr(self._servicer, method)(request, CONTEXT)


class NoRecorder:
    async def Append(self, request, context):
        return AppendResponse()

    async def ListVerdicts(self, request, context):
        return ListVerdictsResponse()


class DirectClient:
    def __init__(self, script):
        retrieval = DirectStub(scripted.Retrieval(script))
        peers = SimpleNamespace(
            generation=DirectStub(scripted.Generation(script)),
            critique=DirectStub(scripted.Critique(script)),
            selection=DirectStub(SelectionServicer()),
            recorder=DirectStub(NoRecorder()),
            documents=retrieval,
            retrieval=retrieval,
        )
        self._gateway = GatewayServicer(peers, Policy(), Shadows(Settings(), Policy(), None))

    def answer(self, question, **options):
        return self.stream_answer(question, **options)[-1].answer

    def stream_answer(self, question, *, policy="", plain=False, **fields):
        strategy = STRATEGY_PLAIN if plain else STRATEGY_SELF_RAG
        request = AnswerRequest(question=question, policy=as_policy(policy), strategy=strategy, **fields)

        async def drain():
            return [message async for message in self._gateway.StreamAnswer(request, CONTEXT)]

        return asyncio.run(drain())


@pytest.fixture
def client(script):
    return DirectClient(script)
