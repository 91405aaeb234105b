"""Encrypts conversations, and blinds (hashes with a key) the names used to look them up."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from google.protobuf.message import Message

from selfrag.errors import PreconditionError
from selfrag.runtime.key_file import KeyFile, Keys
from selfrag.runtime.settings import Settings

M = TypeVar("M", bound=Message)


class ConversationCipher:
    """Reads its key file on first use, so a deployment that has no conversations needs none."""

    def __init__(self, settings: Settings) -> None:
        path = settings.memory.keys_file or settings.audit.keys_file
        if path is None and settings.database_url is None:
            path = settings.data_dir / "keys.json"  # The audit service makes it.
        self._file = KeyFile(path) if path else None

    def blind(self, tenant: str, *name: str) -> str:
        return self._keys().blind("memory", tenant, *name)

    def seal(self, message: Message, *ids: str) -> dict[str, Any]:
        """Encrypt into a row's `key_id` and `sealed`. Opening needs the same `ids`, conversation first."""
        keys = self._keys()
        return {
            "key_id": keys.current,
            "sealed": keys.seal(message.SerializeToString(), _associated_data(ids)),
        }

    def open(self, kind: type[M], row: Mapping[Any, Any], *ids: str) -> M:
        plain = self._keys().open(row["key_id"], row["sealed"], _associated_data(ids))
        if plain is None:
            raise PreconditionError(f"the conversation {ids[0]} was changed in the database; delete it")
        return kind.FromString(plain)

    def require(self, key_ids: Iterable[str]) -> None:
        """Raise unless these keys are in the file. Another file's blinded names would match nothing."""
        if missing := set(key_ids) - self._keys().public.keys():
            raise PreconditionError(
                f"conversations were encrypted with the key {min(missing)}; restore the key file that has it"
            )

    def _keys(self) -> Keys:
        if self._file is None:
            raise PreconditionError(
                "conversations are encrypted, and the retrieval service has no keys: "
                "run `selfrag audit keys create FILE` and set SELFRAG_MEMORY__KEYS_FILE"
            )
        return self._file.keys()


def _associated_data(ids: tuple[str, ...]) -> str:
    return "/".join(("memory", *ids))
