"""Ed25519 signatures on checkpoints, and the public keys that check them."""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from selfrag.errors import InvalidInputError
from selfrag.record.chain import Json, signed_bytes

PublicKeys = Mapping[str, Ed25519PublicKey]


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]


def sign(key: Ed25519PrivateKey, fields: Mapping[str, Any]) -> Json:
    checkpoint = {**fields, "key_id": key_id(key.public_key())}
    return checkpoint | {"signature": base64.b64encode(key.sign(signed_bytes(checkpoint))).decode()}


def signature_fault(keys: PublicKeys, checkpoint: Mapping[str, Any]) -> str:
    """Return what is wrong with a checkpoint's signature, or "" if it is valid."""
    key = keys.get(str(checkpoint.get("key_id")))
    if key is None:
        return f"is signed by the key {str(checkpoint.get('key_id'))[:32]!r}, which is not a given public key"
    try:
        signature = base64.b64decode(checkpoint["signature"], validate=True)
        # Base64 has spare bits, so another spelling of the same bytes is an edit too.
        if base64.b64encode(signature).decode() != checkpoint["signature"]:
            raise InvalidSignature
        key.verify(signature, signed_bytes(checkpoint))
    except (InvalidSignature, KeyError, TypeError, ValueError):
        return "has a false signature"
    return ""


def to_pem(keys: Iterable[Ed25519PublicKey]) -> str:
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return "".join(key.public_bytes(*form).decode() for key in keys)


def from_pem(text: str) -> PublicKeys:
    blocks = re.findall(r"-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----", text)
    try:
        loaded = [serialization.load_pem_public_key(block.encode()) for block in blocks]
    except (ValueError, UnsupportedAlgorithm):
        loaded = []
    keys = {key_id(key): key for key in loaded if isinstance(key, Ed25519PublicKey)}
    if not keys:
        raise InvalidInputError(
            "there is no Ed25519 public key in it; `selfrag audit keys public` prints one"
        )
    return keys
