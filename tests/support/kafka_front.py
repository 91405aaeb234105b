"""A listener with mutual TLS and SASL/PLAIN in front of Tansu, whose own TLS and logins do not work."""

import asyncio
import ipaddress
import ssl
import struct
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from selfrag.app.embedded import in_background
from tests.support.kafka import Broker, tansu

USERNAME, PASSWORD, KEY_PASSWORD = "relay", "login-secret", "key-secret"
_HANDSHAKE, _API_VERSIONS, _AUTHENTICATE = 17, 18, 36
_AUTHENTICATION_FAILED = 58


@dataclass
class Front:
    folder: Path
    broker: Broker | None = None
    address: str = ""
    requests: list[tuple[int, bytes]] = field(default_factory=list)
    """The API key and the bytes of each request that was passed on."""

    def options(self, **more):
        return {
            "brokers": self.address,
            "tls": True,
            "tls_ca_file": self.folder / "server.pem",
            "tls_cert_file": self.folder / "client.pem",
            "tls_key_file": self.folder / "client.key",
            "tls_key_password": KEY_PASSWORD,
            "sasl_mechanism": "PLAIN",
            "sasl_username": USERNAME,
            "sasl_password": PASSWORD,
        } | more

    async def serve(self, reader, writer):
        answers, upstream = await asyncio.open_connection(*self.broker.address.split(":"))
        known = False
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                request = await _frame(reader)
                api, version = struct.unpack_from(">hh", request)
                if api == _HANDSHAKE:
                    response = request[4:8] + struct.pack(">hih5s", 0, 1, 5, b"PLAIN")
                elif api == _AUTHENTICATE:
                    known = f"\0{USERNAME}\0{PASSWORD}".encode() in request
                    code = 0 if known else _AUTHENTICATION_FAILED
                    flexible, rigid = struct.pack(">xhxBqx", code, 1, 0), struct.pack(">hhiq", code, -1, 0, 0)
                    response = request[4:8] + (flexible if version >= 2 else rigid)
                elif known or api == _API_VERSIONS:
                    self.requests.append((api, request))
                    upstream.write(len(request).to_bytes(4) + request)
                    response = await _frame(answers)
                else:
                    break
                writer.write(len(response).to_bytes(4) + response)
        upstream.close()
        writer.close()


@contextmanager
def secured_broker(folder):
    for name in ("server", "client"):
        _write_certificate(folder, name)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "client.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(folder / "server.pem", folder / "server.key", KEY_PASSWORD)
    front = Front(folder)

    @asynccontextmanager
    async def listening():
        server = await asyncio.start_server(front.serve, "127.0.0.1", 0, ssl=context)
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        server.close()

    with in_background(listening()) as front.address, tansu(advertised=front.address) as front.broker:
        yield front


async def _frame(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def _write_certificate(folder, name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(loopback, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, locked = serialization.Encoding.PEM, serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, locked))
