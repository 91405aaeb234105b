"""The hashes of the audit log, format 1. docs/audit-format.md specifies them for other verifiers."""

import hashlib
import hmac
import json
import re
from collections.abc import Mapping
from typing import Any

import rfc8785

FORMAT = 1
GENESIS = "0" * 64

Json = dict[str, Any]

# Where the standard library's JSON may differ from RFC 8785: some floats, and keys outside the BMP.
_AWKWARD_NUMBER = re.compile(r"(?:\.0|[-+]\d\d\d?)[,\]}]")
_AWKWARD_KEY = re.compile(r"[\U00010000-\U0010ffff]")
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode


def canonical(value: Mapping[str, Any]) -> str:
    """The JSON Canonicalization Scheme (RFC 8785)."""
    quick = _encode(value)
    awkward = _AWKWARD_NUMBER.search(quick) or (not quick.isascii() and _AWKWARD_KEY.search(quick))
    return rfc8785.dumps(value).decode() if awkward else quick


def digest(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()


def link(tenant: str, sequence: int, previous_hash: str, body_digest: str) -> str:
    """An event's hash. It covers the header alone, so the chain outlives the body."""
    return digest(f"selfrag.event.v1\n{tenant}\n{sequence}\n{previous_hash}\n{body_digest}")


def commitment(salt: bytes, text: str) -> str:
    """Without the salt, which is erased with the text, nobody can test a guess against this."""
    return hmac.digest(salt, text.encode(), "sha256").hex()


def signed_bytes(checkpoint: Mapping[str, Any]) -> bytes:
    fields = {name: value for name, value in checkpoint.items() if name != "signature"}
    return f"selfrag.checkpoint.v1\n{canonical(fields)}".encode()


class Contents:
    """A digest of how much of each event an export shows, so that nothing can be blanked out later."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()

    def add(self, sequence: int, *, body: bool, text: bool) -> None:
        self._digest.update(f"{sequence} {int(body)} {int(text)}\n".encode())

    def hex(self) -> str:
        return self._digest.hexdigest()
