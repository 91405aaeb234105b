"""The hashes of the audit log, format 1. docs/audit-format.md specifies them for other verifiers."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from typing import Any

import orjson
import rfc8785

FORMAT = 1
GENESIS = "0" * 64

Json = dict[str, Any]

# Where orjson, which is far quicker, may differ from RFC 8785: some floats, and keys outside the BMP.
_AWKWARD_NUMBERS = (".0,", ".0]", ".0}", "e-6", "e+")
_AWKWARD_KEY = re.compile(r"[\U00010000-\U0010ffff]")


def canonical(value: Mapping[str, Any]) -> str:
    """The JSON Canonicalization Scheme (RFC 8785)."""
    quick = orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    awkward = any(map(quick.__contains__, _AWKWARD_NUMBERS)) or (
        not quick.isascii() and _AWKWARD_KEY.search(quick)
    )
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
