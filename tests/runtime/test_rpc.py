import asyncio

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from selfrag.errors import InvalidInputError, OverloadedError, PreconditionError, SelfRagError
from selfrag.runtime.local_channel import LocalChannel
from selfrag.runtime.rpc import open_channel, time_remaining
from selfrag.runtime.server import Server
from selfrag.v1.selection_pb2 import SelectRequest, SelectResponse
from selfrag.v1.selection_pb2_grpc import SelectionServiceServicer, SelectionServiceStub


class Service(SelectionServiceServicer):
    error = None

    async def Select(self, request, context):
        self.remaining = time_remaining()
        if self.error:
            raise self.error
        return SelectResponse()


@pytest.fixture
def service():
    return Service()


@pytest.fixture
async def server(service):
    server = Server("127.0.0.1:0", [service], 3600)
    await server.start()
    yield server
    await server.stop(0)


@pytest.fixture(params=["grpc", "local"])
async def select(request, service, server):
    async with open_channel("selection", server.address) as remote:
        channel = remote if request.param == "grpc" else LocalChannel([service])
        yield lambda **options: SelectionServiceStub(channel).Select(SelectRequest(), **options)


@pytest.mark.parametrize("kind", [SelfRagError, *SelfRagError.__subclasses__()])
async def test_every_error_crosses_the_wire_as_itself(service, select, kind):
    service.error = kind("Zoë's 😀 cause")
    with pytest.raises(SelfRagError) as raised:
        await select()
    assert (type(raised.value), str(raised.value)) == (kind, "Zoë's 😀 cause")


@pytest.mark.parametrize("seconds", [None, 0, 1.25])
async def test_a_refusal_keeps_its_time_to_retry(service, select, seconds):
    service.error = OverloadedError("busy", seconds)
    with pytest.raises(OverloadedError) as raised:
        await select()
    assert raised.value.retry_after == seconds


def test_no_two_errors_share_a_status():
    codes = [grpc.StatusCode[kind.code] for kind in (SelfRagError, *SelfRagError.__subclasses__())]
    assert len(set(codes)) == len(codes)


async def test_a_bug_is_internal_and_its_details_stay_in_the_log(service, select, caplog):
    service.error = KeyError("a customer's name")
    with pytest.raises(SelfRagError, match="failed with KeyError") as raised:
        await select()
    assert raised.value.code == "INTERNAL"
    assert "customer" not in str(raised.value)
    assert "customer" in caplog.text


async def test_a_message_too_long_for_a_header_is_cut_and_keeps_its_status(service, select):
    service.error = InvalidInputError("😀" * 50_000)
    with pytest.raises(InvalidInputError, match=r"^😀{600}$"):
        await select()


@pytest.mark.parametrize("select", ["grpc"], indirect=True)
async def test_a_call_has_its_callers_deadline_or_else_the_servers(service, select):
    await select()
    assert 3000 < service.remaining <= 3600
    await select(timeout=600)
    assert 0 < service.remaining < 700


async def test_a_server_is_healthy_only_once_it_is_ready(server):
    async with grpc.aio.insecure_channel(server.address) as channel:
        check = HealthStub(channel).Check
        assert (await check(HealthCheckRequest())).status == HealthCheckResponse.NOT_SERVING
        await server.ready()
        assert (await check(HealthCheckRequest())).status == HealthCheckResponse.SERVING


async def test_stopping_waits_for_a_cancelled_call_to_tidy_up():
    reached, tidied = asyncio.Event(), asyncio.Event()

    class Slow(SelectionServiceServicer):
        async def Select(self, request, context):
            reached.set()
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.2)
                tidied.set()

    server = Server("127.0.0.1:0", [Slow()], 60)
    await server.start()
    async with grpc.aio.insecure_channel(server.address) as channel:
        call = SelectionServiceStub(channel).Select(SelectRequest())
        await reached.wait()
        call.cancel()
    await server.stop(60)
    assert tidied.is_set()


async def test_a_port_in_use_is_refused_and_not_shared(server):
    with pytest.raises(PreconditionError, match="the port is in use"):
        Server(server.address, [], 60)


@pytest.mark.parametrize("listen", ["50051", "127.0.0.1:", "127.0.0.1:70000"])
async def test_an_address_needs_a_host_and_a_port(listen):
    with pytest.raises(PreconditionError, match="give HOST:PORT"):
        Server(listen, [], 60)
