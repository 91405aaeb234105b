"""The hashes of the audit log, format 1. docs/reference/audit-format.md specifies them."""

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


_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, allow_nan=False, sort_keys=True, separators=(",", ":")
).encode
# Python and RFC 8785 differ on whole floats, on exponents, and on integers too large for a double.
_DIFFERING = r"-?(?:\d+\.0|[\d.]+e[-+]\d+|\d{16,})(?=[,}\]])"
_MAY_DIFFER = re.compile(rf"[:,\[]{_DIFFERING}")
# Each match is the text up to the next such number that is outside a string, and that number.
_UP_TO_DIFFERING = re.compile(
    rf'((?:"(?:[^"\\]++|\\.)*+"|[^-"\d]++|(?!{_DIFFERING})[-+.e\d]++)*+)({_DIFFERING})?'
)
# The RFC sorts keys by UTF-16 code units, which is Python's order for text without these characters.
_SURROGATES = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")


def canonical(value: Mapping[str, Any]) -> str:
    """The JSON Canonicalization Scheme (RFC 8785).

    The standard encoder is several times as fast as `rfc8785`, which is left the cases where the two differ.
    """
    text = _encode(value)
    if not text.isascii() and _SURROGATES.search(text):
        return rfc8785.dumps(value).decode()
    return _UP_TO_DIFFERING.sub(_with_canonical_number, text) if _MAY_DIFFER.search(text) else text


def _with_canonical_number(match: re.Match[str]) -> str:
    before, number = match.groups()
    return f"{before}{rfc8785.dumps(json.loads(number)).decode() if number else ''}"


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
