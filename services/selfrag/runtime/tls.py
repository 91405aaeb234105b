"""Certificates, checked here because gRPC reports a bad one only as a failure to connect."""

import ssl
from os import PathLike
from pathlib import Path

from selfrag.core.errors import InvalidInputError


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
