"""The key file holds generations of keys. The newest signs and encrypts; all verify and decrypt."""

import base64
import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from filelock import FileLock

from selfrag.errors import AlreadyExistsError, PreconditionError
from selfrag.record import signatures
from selfrag.record.chain import Json
from selfrag.runtime.settings import Settings

_FORMAT = 1
_NONCE_BYTES = 12


class Keys:
    def __init__(self, stored: Json) -> None:
        # The index key is never rotated, because the log is searched by the hashes that it made.
        self._index = _key(stored["index"])
        generations = [
            (
                Ed25519PrivateKey.from_private_bytes(_key(generation["signing"])),
                AESGCM(_key(generation["encryption"])),
            )
            for generation in stored["generations"]
        ]
        self._signing = generations[-1][0]
        self.public = {signatures.key_id(key.public_key()): key.public_key() for key, _ in generations}
        self._ciphers = {name: cipher for name, (_, cipher) in zip(self.public, generations, strict=True)}
        self.current = list(self.public)[-1]

    def sign(self, fields: Mapping[str, Any]) -> Json:
        return signatures.sign(self._signing, fields)

    def blind(self, *parts: str) -> str:
        """Return a keyed hash of a name (a blind index), by which it can be looked up but not read."""
        return hashlib.blake2b(json.dumps(parts).encode(), key=self._index, digest_size=20).hexdigest()

    def seal(self, plain: bytes, location: str) -> bytes:
        """Encrypt with the current key. The result opens only for the same `location`."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._ciphers[self.current].encrypt(nonce, plain, location.encode())

    def open(self, key_id: str, sealed: bytes, location: str) -> bytes | None:
        """Return None for bytes that were tampered with."""
        if key_id not in self._ciphers:
            raise PreconditionError(
                f"the audit key file lacks the key {key_id}; restore the file that has it"
            )
        try:
            return self._ciphers[key_id].decrypt(
                sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], location.encode()
            )
        except (InvalidTag, ValueError):
            return None


class KeyFile:
    """Reads the file again whenever it changes, so a rotation needs no restart."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._loaded: tuple[object, Keys] | None = None

    @classmethod
    def of(cls, settings: Settings) -> "KeyFile":
        if settings.audit.keys_file is None and settings.database_url is not None:
            raise PreconditionError(
                "with a shared database every replica needs the same keys: "
                "run `selfrag audit keys create FILE` and set SELFRAG_AUDIT__KEYS_FILE"
            )
        return cls(settings.audit.keys_file or settings.data_dir / "keys.json")

    def keys(self) -> Keys:
        try:
            status = self.path.stat()
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
            if self._loaded is None or self._loaded[0] != stamp:
                self._loaded = stamp, Keys(self._read())
        except OSError as error:
            raise PreconditionError(f"cannot read the audit key file {self.path}: {error.strerror}") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise PreconditionError(f"{self.path} is not an audit key file of format {_FORMAT}") from None
        return self._loaded[1]

    def create(self) -> None:
        with self._lock():
            if self.path.exists():
                raise AlreadyExistsError(f"{self.path} exists; `selfrag audit keys rotate` adds a key to it")
            self._write({"format": _FORMAT, "index": _new_key(), "generations": []})

    def rotate(self) -> None:
        self.keys()
        with self._lock():
            self._write(self._read())

    @contextmanager
    def _lock(self) -> Iterator[None]:
        try:
            with FileLock(f"{self.path}.lock"):
                yield
        except OSError as error:
            raise PreconditionError(
                f"cannot write the audit key file {self.path}: {error.strerror}"
            ) from None

    def _read(self) -> Json:
        stored: Json = json.loads(self.path.read_bytes())
        if stored["format"] != _FORMAT:
            raise ValueError(stored["format"])
        return stored

    def _write(self, stored: Json) -> None:
        """Add a generation, and make the file durable before anything is encrypted with it."""
        stored["generations"].append({"signing": _new_key(), "encryption": _new_key()})
        draft = self.path.with_name(f"{self.path.name}.draft")
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump(stored, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        if os.name == "posix":
            folder = os.open(self.path.parent, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)


def _new_key() -> str:
    return base64.b64encode(secrets.token_bytes(32)).decode()


def _key(text: str) -> bytes:
    if len(key := base64.b64decode(text, validate=True)) != 32:
        raise ValueError("a key has 32 bytes")
    return key
