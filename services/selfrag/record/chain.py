"""The hashes of the audit log, format 1. docs/reference/audit-format.md specifies them."""

import hashlib
import hmac
from collections.abc import Mapping
from typing import Any

import rfc8785

FORMAT = 1
GENESIS = "0" * 64

Json = dict[str, Any]


def canonical(value: Mapping[str, Any]) -> str:
    """The JSON Canonicalization Scheme (RFC 8785)."""
    return rfc8785.dumps(value).decode()


def digest(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()


def link(tenant: str, sequence: int, previous_hash: str, body_digest: str) -> str:
    """Return an event's hash. It covers only the header, so the chain still verifies without the body."""
    return digest(f"selfrag.event.v1\n{tenant}\n{sequence}\n{previous_hash}\n{body_digest}")


def commitment(salt: bytes, text: str) -> str:
    """Hash the text with a salt. The salt is erased with the text, so nobody can then test a guess."""
    return hmac.digest(salt, text.encode(), "sha256").hex()


def signed_bytes(checkpoint: Mapping[str, Any]) -> bytes:
    fields = {name: value for name, value in checkpoint.items() if name != "signature"}
    return f"selfrag.checkpoint.v1\n{canonical(fields)}".encode()


class Contents:
    """Hashes which events of an export show a body or text, so that neither can be removed later."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()

    def add(self, sequence: int, *, body: bool, text: bool) -> None:
        self._digest.update(f"{sequence} {int(body)} {int(text)}\n".encode())

    def hex(self) -> str:
        return self._digest.hexdigest()
