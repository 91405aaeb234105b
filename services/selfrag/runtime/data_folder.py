"""Only one process may open the embedded stores. It locks the folder, and writes its address there."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from selfrag.errors import PreconditionError

_FORMAT_VERSION = 1


class FolderInUseError(PreconditionError):
    def __init__(self, folder: Path, owner: dict[str, object]) -> None:
        holder = f"process {owner['pid']}" if "pid" in owner else "another process"
        self.address = str(owner.get("address") or "")
        advice = (
            f", which serves it on {self.address}; use that server, or set another SELFRAG_DATA_DIR"
            if self.address
            else "; wait, or share it through `selfrag serve`"
        )
        super().__init__(f"the data folder {folder} is in use by {holder}{advice}")


class DataFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._owner = path / "owner.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. The system drops the lock when a process dies, so none is ever stale."""
        lock = FileLock(self._path / "lock", thread_local=False)
        try:
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            raise FolderInUseError(self._path, self._read_owner()) from None
        except OSError as error:
            raise self._unusable(error) from None
        try:
            self.advertise("")
            yield
        finally:
            with suppress(OSError):
                self._owner.unlink()
            lock.release()

    def advertise(self, address: str, services: str = "") -> None:
        """Tell other commands where this folder's gateway listens, and the services behind it."""
        owner = {"format": _FORMAT_VERSION, "pid": os.getpid(), "address": address, "services": services}
        draft = self._owner.with_suffix(".draft")
        try:
            draft.write_text(json.dumps(owner))
            draft.replace(self._owner)
        except OSError as error:
            raise self._unusable(error) from None

    def services_address(self) -> str:
        return str(self._read_owner().get("services") or "")

    def _unusable(self, error: OSError) -> PreconditionError:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        return PreconditionError(f"cannot use {self._path} as the data folder: {cause}; set SELFRAG_DATA_DIR")

    def _read_owner(self) -> dict[str, object]:
        try:
            return dict(json.loads(self._owner.read_text()))
        except (OSError, TypeError, ValueError):
            return {}
