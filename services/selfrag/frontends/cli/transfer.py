"""One run of `selfrag ingest`: sends the sources, syncs them, and keeps count. Imported when it runs."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from selfrag import limits
from selfrag.client import Client
from selfrag.errors import NotFoundError
from selfrag.frontends.cli import uploads
from selfrag.frontends.cli.shared import printable
from selfrag.frontends.cli.sources import Failure, File, Skip, Source, display
from selfrag.v1 import documents_pb2 as pb


@dataclass
class ReadWarning:
    """A part of a stored file that could not be read."""

    name: str
    warning: str


@dataclass
class Summary:
    """What `--json` prints."""

    dry_run: bool
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    skipped: int = 0
    failed: int = 0
    chunks: int = 0
    deleted_ids: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    warnings: list[ReadWarning] = field(default_factory=list)

    def describe(self) -> str:
        verb = "would delete" if self.dry_run else "deleted"
        deletions = "".join(f"{verb} {document_id}\n" for document_id in self.deleted_ids)
        counts = [f"{self.created:,} created"]
        for name in ("updated", "unchanged", "deleted", "skipped", "failed"):
            if count := getattr(self, name):
                counts.append(f"{count:,} {name}")
        lead = "Dry run, so nothing changed" if self.dry_run else "Documents"
        return f"{deletions}{lead}: {', '.join(counts)}. New chunks: {self.chunks:,}."


class Transfer:
    def __init__(self, client: Client, defaults: uploads.Defaults, *, replace: bool, dry_run: bool) -> None:
        self.summary = Summary(dry_run)
        self._client = client
        self._defaults = defaults
        self._replace = replace
        self._files: dict[str, Path] = {}
        self._stored: dict[str, pb.Change.ValueType] = {}
        self._groups = {*client.scope.groups, *defaults.allowed_groups}

    def send(self, sources: list[Source]) -> None:
        console = Console(stderr=True)
        bar = Progress(
            console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
        )
        with bar:
            task = bar.add_task(
                "Ingesting", total=sum(file.size for source in sources for file in source.files)
            )
            for source in sources:
                for size in self._send(source):
                    bar.advance(task, size)

    def _send(self, source: Source) -> Iterator[int]:
        """Send a source in batches, and yield the bytes on disk that each one covered."""
        for skip in source.skips:
            self.summary.skipped += 1
            self.summary.skips.append(skip)
            _report("skipped", skip.name, skip.reason)
        for failure in source.failures:
            self._fail(failure)
        for batch in uploads.batches(self._uploads(source)):
            documents = [upload.document for upload in batch]
            guarded = documents[0].HasField("file") and not self._replace
            changes = self._client.upsert(documents, same_source_only=guarded, dry_run=self.summary.dry_run)
            for upload, change in zip(batch, changes, strict=True):
                self._count(upload, change)
            yield sum(upload.size for upload in batch)

    def sync(self, source: Source, *, allow_mass_deletion: bool) -> None:
        """Delete what has left the source. Call it once every source has been sent."""
        if not source.syncable:
            return
        if not source.complete:
            self._fail(Failure(source.name, "nothing was removed, because a part of it could not be read"))
            return
        stored_ids = [name for name in self._list(source) if self._stored.get(name) != pb.CHANGE_CREATED]
        done = {*self._stored, *self.summary.deleted_ids}
        removed = [document_id for document_id in source.removed(stored_ids) if document_id not in done]
        if source.is_mass_deletion(len(removed), len(stored_ids)) and not allow_mass_deletion:
            error = (
                f"--sync would remove {len(removed):,} of its {len(stored_ids):,} documents, "
                "so it removed none; if that is meant, add --allow-mass-deletion"
            )
            self._fail(Failure(source.name, error))
            return
        for start in range(0, len(removed), limits.BATCH_DOCUMENTS):
            ids = removed[start : start + limits.BATCH_DOCUMENTS]
            if not self.summary.dry_run:
                changes = self._client.delete(*ids)
                ids = [change.document_id for change in changes if change.change == pb.CHANGE_DELETED]
            self.summary.deleted += len(ids)
            self.summary.deleted_ids += ids

    def _uploads(self, source: Source) -> Iterator[uploads.Upload]:
        for file in source.files:
            if not (file.holds_records or self._is_first_with_its_id(file)):
                continue
            for item in uploads.read(source, file, self._defaults):
                if isinstance(item, Failure):
                    self._fail(item)
                else:
                    yield item

    def _is_first_with_its_id(self, file: File) -> bool:
        """Whether no earlier file had this id. A clash is a failure, unless one file was named twice."""
        path = file.path.parent.resolve() / file.path.name
        first = self._files.get(file.document_id)
        if first is None:
            self._files[file.document_id] = path
        elif first != path:
            error = f"its id is also that of {display(first)}; ingest it apart, with --prefix or --replace"
            self._fail(Failure(display(file.path), error))
        return first is None

    def _list(self, source: Source) -> list[str]:
        """List the source's stored ids under the prefix that any group named in this run can see."""
        groups, ids = sorted(self._groups), set[str]()
        for start in range(0, len(groups) or 1, limits.TAGS):
            client = self._client.scoped(groups=groups[start : start + limits.TAGS])
            try:
                ids.update(document.id for document in client.list_documents(source.name))
            except NotFoundError:  # No document has made the collection yet.
                return []
        return sorted(document_id for document_id in ids if document_id.startswith(source.prefix))

    def _count(self, upload: uploads.Upload, change: pb.DocumentChange) -> None:
        if change.change == pb.CHANGE_FAILED:
            self._fail(Failure(upload.name, change.error))
            return
        for warning in change.warnings:
            self.summary.warnings.append(ReadWarning(upload.name, warning))
            _report("warning", upload.name, warning)
        self._stored.setdefault(change.document_id, change.change)
        self._groups.update(upload.document.allowed_groups)
        self.summary.created += change.change == pb.CHANGE_CREATED
        self.summary.updated += change.change == pb.CHANGE_UPDATED
        if change.change == pb.CHANGE_UNCHANGED:
            self.summary.unchanged += 1
        else:
            self.summary.chunks += change.chunks

    def _fail(self, failure: Failure) -> None:
        self.summary.failed += 1
        self.summary.failures.append(failure)
        _report("error", failure.name, failure.error)


def _report(level: str, name: str, message: str) -> None:
    # While the bar shows, sys.stderr is rich's proxy, which prints above it and reads no markup.
    print(printable(f"{level}: {name}: {message}").replace("\n", "\ufffd"), file=sys.stderr)
