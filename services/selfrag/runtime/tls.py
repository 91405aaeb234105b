"""Certificates, checked here because gRPC reports a bad one only as a failure to connect."""

import ssl
from contextlib import suppress
from ipaddress import ip_address
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import grpc

from selfrag.errors import InvalidInputError

if TYPE_CHECKING:
    from selfrag.runtime.settings.security import TlsSettings


def is_loopback(host: str) -> bool:
    """Whether traffic to the host stays on this machine, and so needs no TLS."""
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def gateway_credentials(tls: "TlsSettings") -> grpc.ServerCredentials | None:
    if not (tls.cert_file and tls.key_file):
        return None
    return grpc.ssl_server_credentials([read_pair(tls.cert_file, tls.key_file)])


def service_credentials(tls: "TlsSettings") -> grpc.ServerCredentials | None:
    """For a service behind the gateway, which admits any certificate from the internal authority."""
    if not (tls.internal_ca_file and tls.internal_cert_file and tls.internal_key_file):
        return None
    pair = read_pair(tls.internal_cert_file, tls.internal_key_file)
    return grpc.ssl_server_credentials([pair], read_authority(tls.internal_ca_file), require_client_auth=True)


def peer_credentials(tls: "TlsSettings") -> grpc.ChannelCredentials | None:
    """For the gateway's calls to those services."""
    if not (tls.internal_ca_file and tls.internal_cert_file and tls.internal_key_file):
        return None
    pair = read_pair(tls.internal_cert_file, tls.internal_key_file)
    return grpc.ssl_channel_credentials(read_authority(tls.internal_ca_file), *pair)


def read_authority(file: str | PathLike[str]) -> bytes:
    pem = _read(Path(file))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
    except ssl.SSLError:
        raise InvalidInputError(f"{file} holds no certificate in PEM format") from None
    return pem


def read_pair(cert_file: Path, key_file: Path) -> tuple[bytes, bytes]:
    """The private key, and then its certificate chain."""
    pair = _read(key_file), read_authority(cert_file)
    try:
        # With no password given, OpenSSL would ask the terminal for one.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert_file, key_file, password="")
    except ssl.SSLError:
        raise InvalidInputError(f"{key_file} is not the unencrypted PEM key of {cert_file}") from None
    return pair


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read {file}: {error.strerror}") from None
