import asyncio
import socket
import ssl
import stat
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import grpc
import httpx2
import pytest
from click.testing import CliRunner
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from selfrag import Client, InvalidInputError, UnauthenticatedError, UnavailableError
from selfrag.app.embedded import in_background
from selfrag.app.wiring import _refuse_open_address, run
from selfrag.frontends.cli import selfrag
from selfrag.runtime.rpc import open_channel
from selfrag.runtime.server import Server
from selfrag.runtime.settings import Settings, load_settings
from selfrag.v1.selection_pb2 import SelectRequest, SelectResponse
from selfrag.v1.selection_pb2_grpc import SelectionServiceServicer, SelectionServiceStub
from tests.gateway.identity.callers import AUTH, ROOT, frontends_at
from tests.gateway.identity.certificates import Authority

BEHIND = ("generation", "retrieval", "critique", "selection", "audit")


def internal(authority, name):
    cert, key = authority.issue(name)
    return {"internal_ca_file": authority.file, "internal_cert_file": cert, "internal_key_file": key}


@contextmanager
def gateway_to(audit, folder, **settings):
    """Only its audit service is ever called."""
    configured = Settings(
        data_dir=folder, listen="127.0.0.1:0", addresses=dict.fromkeys(BEHIND, audit), **settings
    )
    with in_background(run(configured, ["gateway"])) as running:
        yield running


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A gateway with TLS and keys, in front of an audit service with mutual TLS."""
    folder = tmp_path_factory.mktemp("tls")
    public, private = Authority(folder, "public"), Authority(folder, "private")
    tls = dict(zip(("cert_file", "key_file"), public.issue("front"), strict=True))
    behind = Settings(
        data_dir=folder, listen="127.0.0.1:0", health_listen="127.0.0.1:0", tls=internal(private, "audit")
    )
    with (
        in_background(run(behind, ["audit"])) as audit,
        gateway_to(audit.address, folder, auth=AUTH, tls=tls | internal(private, "gateway")) as gateway,
    ):
        address = gateway.servers[-1].address
        yield SimpleNamespace(**locals())


def test_a_client_and_the_commands_reach_the_gateway_over_tls(secured):
    with Client(secured.address, token=ROOT, ca_file=secured.public.file) as client:
        assert client.audit.status().public_keys
    variables = {"SELFRAG_TOKEN": ROOT, "SELFRAG_TLS__CA_FILE": str(secured.public.file)}
    command = ["keys", "whoami", "--server", f"grpcs://{secured.address}"]
    assert CliRunner().invoke(selfrag, command, env=variables).stdout.startswith("caller: root")


def refusal(address, ca_file):
    with Client(address, token=ROOT, ca_file=ca_file) as client, pytest.raises(UnavailableError) as raised:
        client.keys.whoami()
    return str(raised.value)


def test_plaintext_an_unknown_authority_and_another_name_all_fail(secured):
    port = secured.address.rpartition(":")[2]
    for address, ca_file in [
        (secured.address, None),
        (f"grpcs://{secured.address}", None),
        (secured.address, secured.private.file),
        (f"localhost:{port}", secured.public.file),
    ]:
        # For a name with two addresses, gRPC reports whichever failure came last.
        refusals = (refusal(address, ca_file) for _ in range(20))
        assert any("certificate" in message for message in refusals) is bool(ca_file or "grpcs" in address)


def test_the_frontends_loopback_port_asks_for_a_key_too(secured):
    with Client(secured.gateway.address) as client, pytest.raises(UnauthenticatedError):
        client.keys.whoami()


def test_the_console_is_served_over_tls_with_a_secure_cookie(secured):
    trust = ssl.create_default_context(cafile=secured.public.file)
    with (
        frontends_at(secured.gateway.address, tls=secured.tls) as url,
        httpx2.Client(verify=trust, trust_env=False) as http,
    ):
        response = http.post(f"{url}/sign-in", data={"token": ROOT}, timeout=60)
        assert url.startswith("https://") and "Secure" in response.headers.get_list("set-cookie")[-1]


def test_a_service_admits_only_certificates_of_the_internal_authority(secured):
    for ca_file in (None, secured.private.file):
        with Client(secured.audit.address, ca_file=ca_file) as direct, pytest.raises(UnavailableError):
            direct.audit.status()
    foreign = internal(secured.public, "foreign") | {"internal_ca_file": secured.private.file}
    with (
        gateway_to(secured.audit.address, secured.folder, tls=foreign) as gateway,
        Client(gateway.address) as client,
        pytest.raises(UnavailableError, match="audit service"),
    ):
        client.audit.status()


def test_the_health_port_is_plaintext_follows_readiness_and_serves_nothing_else(secured):
    address = secured.audit.servers[-1].health_address
    with grpc.insecure_channel(address) as channel:
        assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.NOT_SERVING
        asyncio.run(secured.audit.warm())
        assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    with Client(address) as client, pytest.raises(Exception, match="not found"):
        client.audit.status()


def test_with_keys_the_services_beside_a_gateway_are_closed_to_other_users(tmp_path):
    settings = Settings(data_dir=tmp_path, listen="127.0.0.1:0", auth=AUTH)
    with in_background(run(settings)) as running:
        folder = Path(running.servers[0].address.removeprefix("unix:")).parent
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert not folder.exists()


def test_a_wrong_certificate_file_is_named(secured, tmp_path):
    cert, key = secured.tls.values()
    for files, words in [
        ((tmp_path / "absent", key), "cannot read .*absent"),
        ((key, key), "holds no certificate"),
        ((cert, secured.public.issue("other")[1]), "other.key is not the unencrypted PEM key of"),
    ]:
        settings = Settings(
            data_dir=tmp_path, listen="127.0.0.1:0", tls=dict(zip(secured.tls, files, strict=True))
        )
        with pytest.raises(InvalidInputError, match=words), in_background(run(settings)):
            pass
    for half in ({"cert_file": cert}, {"internal_ca_file": cert}):
        with pytest.raises(InvalidInputError, match="SELFRAG_TLS"):
            load_settings(tls=half)


@pytest.mark.parametrize(("names", "settings"), [(["gateway"], {}), (["selection"], {"auth": AUTH})])
async def test_an_open_address_is_refused_before_anything_listens(tmp_path, names, settings):
    with pytest.raises(InvalidInputError, match="SELFRAG_AUTH__ALLOW_UNAUTHENTICATED=true"):
        async with run(Settings(data_dir=tmp_path, listen="0.0.0.0:0", **settings), names):
            pass


def test_an_address_that_is_guarded_loopback_or_asked_for_by_name_is_allowed(secured):
    mutual, named = {"tls": internal(secured.private, "any")}, {"auth": {"allow_unauthenticated": True}}
    for gateway, settings in [(True, {"auth": AUTH}), (False, mutual), (True, named), (False, named)]:
        _refuse_open_address(Settings(listen="[::]:1", **settings), gateway=gateway)
    for listen in ("localhost:1", "[::1]:1", "127.0.0.2:1"):
        _refuse_open_address(Settings(listen=listen), gateway=True)
    with pytest.raises(InvalidInputError):
        _refuse_open_address(Settings(listen="[::]:1", **mutual), gateway=True)


class Names(asyncio.DatagramProtocol):
    """A DNS server whose every name has the same IPv4 addresses, and no other records."""

    def __init__(self, *hosts):
        self.hosts = list(hosts)

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, query, sender):
        question = query[12 : query.index(0, 12) + 5]
        hosts = self.hosts if question[-4:-2] == b"\0\1" else []
        header = query[:2] + bytes([0x81, 0x80, 0, 1, 0, len(hosts), 0, 0, 0, 0])
        records = (b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(host) for host in hosts)
        self.transport.sendto(header + question + b"".join(records), sender)


class Replica(SelectionServiceServicer):
    def __init__(self):
        self.calls, self.hold = 0, None

    async def Select(self, request, context):
        self.calls += 1
        if request.scope.subject:
            await self.hold.wait()
        return SelectResponse()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
async def test_calls_reach_a_new_replica_and_none_is_lost_on_the_way():
    names, old, new = Names("127.0.0.1"), Replica(), Replica()
    old.hold = asyncio.Event()
    dns, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: names, ("127.0.0.1", 0))
    first = Server("127.0.0.1:0", [old], 60, max_connection_seconds=1)
    port = first.address.rpartition(":")[2]
    second = Server(f"127.0.0.2:{port}", [new], 60, max_connection_seconds=1)
    await first.start(), await second.start()
    target = f"dns://127.0.0.1:{dns.get_extra_info('sockname')[1]}/replicas.test.:{port}"
    with closing(dns):
        async with open_channel("selection", target) as channel, asyncio.timeout(60):
            select = SelectionServiceStub(channel).Select
            long_call = select(SelectRequest(scope={"subject": "slow"}))
            await select(SelectRequest())
            names.hosts.append("127.0.0.2")
            while new.calls < 3:
                await select(SelectRequest())
                await asyncio.sleep(0.02)
            old.hold.set()
            await long_call
    await first.stop(0), await second.stop(0)
