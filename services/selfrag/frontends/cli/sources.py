"""What `selfrag ingest` finds under its paths, and what `--sync` may therefore remove."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from selfrag.retrieval.formats import SUFFIXES
from selfrag.retrieval.formats.limits import MAX_FILE_BYTES, MIB

JSON_LINES = frozenset({".jsonl", ".ndjson"})
_SUPPORTED = SUFFIXES | JSON_LINES
_SAVE_AS = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), ".docx"),
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), ".xlsx"),
    **dict.fromkeys((".ppt", ".odp"), ".pptx"),
}


@dataclass(frozen=True)
class File:
    path: Path
    # The prefix and the path below the folder. JSON Lines bring ids of their own.
    document_id: str
    size: int

    @property
    def holds_records(self) -> bool:
        return self.path.suffix.lower() in JSON_LINES


@dataclass(frozen=True)
class Failure:
    name: str
    error: str


@dataclass(frozen=True)
class Skip:
    name: str
    reason: str


@dataclass
class Source:
    """One path of the command line. Its documents are stored with `name` as their source."""

    name: str
    prefix: str
    files: list[File] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    # False for a single file, since the other files of its folder were not scanned.
    syncable: bool = True
    # False if a folder or JSON Lines file could not be read, so that some ids are unknown.
    complete: bool = True
    # The ids that are still there, whether or not they could be ingested.
    present: set[str] = field(default_factory=set)
    # The ids, ending in "/", of the folders that were skipped.
    skipped_folders: list[str] = field(default_factory=list)

    def removed(self, stored: Iterable[str]) -> list[str]:
        """Return the stored ids whose files or records are certainly gone from the source."""
        if not (self.syncable and self.complete):
            return []
        skipped = tuple(self.skipped_folders)
        missing = (name for name in stored if name.startswith(self.prefix) and name not in self.present)
        return [name for name in missing if not name.startswith(skipped)]

    def is_mass_deletion(self, removed: int, stored: int) -> bool:
        """Whether over half of the documents would be deleted, which suggests a wrong path or a lost mount.

        Deleting a single document is allowed, as when a folder's only file is renamed.
        """
        return 2 * removed > stored and (removed > 1 or not self.files)

    def fail(self, path: Path | str, error: str) -> None:
        self.failures.append(Failure(display(path), error))


def scan(path: Path, prefix: str) -> Source:
    """List what a folder or file holds, without reading any file."""
    # This uses os.path, because pathlib raises on a loop of links or a folder that may not be entered.
    is_folder = os.path.isdir(path)  # noqa: PTH112
    syncable = is_folder or path.suffix.lower() in JSON_LINES
    source = Source(display(os.path.realpath(path if syncable else path.parent)), prefix, syncable=syncable)
    if is_folder:
        _walk(source, path)
    else:
        _add(source, path, prefix + path.name)
    return source


def display(path: Path | str) -> str:
    """A path as valid Unicode, with escapes for the bytes that are not."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _walk(source: Source, root: Path) -> None:
    pending = [(root, source.prefix)]
    while pending:
        folder, prefix = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing)
        except OSError as error:
            source.fail(folder, f"cannot read the folder: {error.strerror}")
            source.complete = False
            continue
        below = []
        for name, is_folder in entries:
            path, document_id = folder / name, prefix + name
            hidden = name.startswith((".", "~$"))  # Office names its lock files "~$...".
            if is_folder and not hidden:
                below.append((path, f"{document_id}/"))
            elif hidden or path.suffix.lower() not in _SUPPORTED:
                source.skips.append(Skip(display(path), _skip_reason(path)))
                source.present.add(document_id)
                if is_folder or os.path.islink(path):  # noqa: PTH114
                    source.skipped_folders.append(f"{document_id}/")
            else:
                _add(source, path, document_id)
        pending += reversed(below)


def _skip_reason(path: Path) -> str:
    if path.name.startswith("."):
        return "it is hidden"
    if path.name.startswith("~$"):
        return "it is an Office lock file"
    if os.path.isdir(path):  # noqa: PTH112
        return "it is a link to a folder, which is not followed since links can loop"
    suffix = path.suffix.lower()
    if suffix in _SAVE_AS:
        return f"unsupported suffix {suffix!r}; save it as {_SAVE_AS[suffix]}"
    return f"unsupported suffix {display(suffix)!r}" if suffix else "it has no suffix to tell its format by"


def _add(source: Source, path: Path, document_id: str) -> None:
    source.present.add(document_id)
    try:
        status = path.stat()
        problem = _file_problem(path, document_id, status)
    except OSError as error:
        problem = f"cannot read it: {error.strerror}"
    if problem:
        source.fail(path, problem)
        source.complete &= path.suffix.lower() not in JSON_LINES
    else:
        source.files.append(File(path, document_id, status.st_size))


def _file_problem(path: Path, document_id: str, status: os.stat_result) -> str | None:
    if path.suffix.lower() not in _SUPPORTED:
        supported = " ".join(sorted(_SUPPORTED))
        return f"unsupported suffix {display(path.suffix)!r}; use one of {supported}"
    if not stat.S_ISREG(status.st_mode):
        return "it is not a regular file"
    if display(document_id) != document_id:
        return "its name is not valid UTF-8; rename it"
    if status.st_size > MAX_FILE_BYTES and path.suffix.lower() not in JSON_LINES:
        return f"the file is over the limit of {MAX_FILE_BYTES // MIB} MiB; split it"
    return None
