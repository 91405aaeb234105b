"""The form of an API key's secret."""

import hashlib
import re
import secrets

# The prefix lets a secret scanner know one, and the id lets whoever finds one revoke it.
_SECRET = re.compile(r"srk_[0-9a-f]{16}_[0-9a-f]{64}")


def new_key() -> tuple[str, str]:
    """An id and its secret."""
    key_id = secrets.token_hex(8)
    return key_id, f"srk_{key_id}_{secrets.token_hex(32)}"


def is_key(token: str) -> bool:
    return bool(_SECRET.fullmatch(token))


def digest(secret: str) -> str:
    """A secret has 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()
