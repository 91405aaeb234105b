"""What a channel within the process promises beyond the tests in test_rpc.py, which run on both kinds."""

import asyncio
from contextlib import aclosing

import pytest

from selfrag.errors import DeadlineError, NotFoundError
from selfrag.runtime.local_channel import LocalChannel
from selfrag.runtime.rpc import deadline_in, read_stream, time_remaining
from selfrag.v1.generation_pb2 import DraftRequest, DraftResponse, ResolveRequest, ResolveResponse
from selfrag.v1.generation_pb2_grpc import GenerationServiceServicer, GenerationServiceStub


class Service(GenerationServiceServicer):
    def __init__(self):
        self.go, self.waiting, self.ended = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.response = ResolveResponse(question="kept")

    async def Resolve(self, request, context):
        self.remaining, request.question.text = time_remaining(), "changed"
        await self._wait()
        return self.response

    async def Draft(self, request, context):
        yield DraftResponse()
        await self._wait()
        raise NotFoundError("no more")

    async def _wait(self):
        self.waiting.set()
        try:
            await self.go.wait()
        finally:
            self.ended.set()


@pytest.fixture
def service():
    return Service()


@pytest.fixture
def stub(service):
    return GenerationServiceStub(LocalChannel([service]))


async def test_neither_side_can_change_the_others_message(service, stub):
    service.go.set()
    response = await stub.Resolve(request := ResolveRequest())
    response.question = "changed"
    assert (request.question.text, service.response.question) == ("", "kept")


async def test_a_call_inherits_the_deadline_unless_it_has_its_own(service, stub):
    with deadline_in(0), pytest.raises(DeadlineError):
        await stub.Resolve(ResolveRequest())
    assert not service.waiting.is_set()
    with deadline_in(0.05):
        with pytest.raises(DeadlineError):
            await stub.Resolve(ResolveRequest())
        service.go.set()
        await stub.Resolve(ResolveRequest(), timeout=600)
        assert (time_remaining(), service.remaining > 1) == (0, True)


async def test_a_stream_runs_ahead_of_its_reader_and_stops_when_it_is_closed(service, stub):
    async with aclosing(read_stream(stub.Draft, DraftRequest(), "it")) as stream, asyncio.timeout(60):
        await anext(stream)
        await service.waiting.wait()
    await asyncio.wait_for(service.ended.wait(), 60)


async def test_a_streams_error_follows_its_messages(service, stub):
    service.go.set()
    stream = read_stream(stub.Draft, DraftRequest(), "it")
    assert await anext(stream) == DraftResponse()
    with pytest.raises(NotFoundError, match="no more"):
        await anext(stream)
