"""Reads a source's files into documents, and groups them into batches. Imported when a command runs."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.sources import Failure, File, Source, display
from selfrag.limits import MESSAGE_BYTES
from selfrag.retrieval.formats.limits import MAX_FILE_BYTES, MIB
from selfrag.text.json_lines import stream_json_lines
from selfrag.v1 import documents_pb2 as pb

# A batch takes a few seconds to embed, which is well within a deadline and keeps the progress bar moving.
BATCH_DOCUMENTS = 100
BATCH_BYTES = MIB
# Leaves room in a message for the scope.
_RECORD_BYTES = MESSAGE_BYTES - MIB

T = TypeVar("T")


@dataclass(frozen=True)
class Defaults:
    """What the command line sets on every document. A JSON line's own values come first."""

    metadata: dict[str, str]
    allowed_groups: tuple[str, ...]
    url_prefix: str
    edition: pb.Edition


@dataclass(frozen=True)
class Upload:
    name: str  # The file, and the line if it has lines.
    document: pb.DocumentInput
    size: int  # Its share of the bytes on disk.


def read(source: Source, file: File, defaults: Defaults) -> Iterator[Upload | Failure]:
    """Yield a file's documents. For JSON Lines, also note the ids on `source`, or that some are unknown."""
    try:
        with file.path.open("rb") as stream:
            if file.holds_records:
                yield from _read_records(source, file, stream, defaults)
            else:
                yield _read_file(source, file, stream, defaults)
    except (OSError, InvalidInputError) as error:
        source.complete &= not file.holds_records
        cause = f"cannot read it: {error.strerror}" if isinstance(error, OSError) else str(error)
        yield Failure(display(file.path), cause)


def batches(uploads: Iterable[Upload]) -> Iterator[list[Upload]]:
    """Group the uploads in order. A batch holds either files or JSON lines, and no id twice."""
    batch: dict[str, Upload] = {}
    size, of_files = 0, False
    for upload in uploads:
        document, more = upload.document, upload.document.ByteSize()
        full = len(batch) == BATCH_DOCUMENTS or size + more > BATCH_BYTES
        if batch and (full or document.id in batch or document.HasField("file") != of_files):
            yield list(batch.values())
            batch, size = {}, 0
        batch[document.id] = upload
        size, of_files = size + more, document.HasField("file")
    if batch:
        yield list(batch.values())


def _read_file(source: Source, file: File, stream: BinaryIO, defaults: Defaults) -> Upload:
    url = defaults.url_prefix and defaults.url_prefix + quote(file.document_id.removeprefix(source.prefix))
    document = pb.DocumentInput(
        id=file.document_id,
        # One extra byte is read, so that the server refuses a file that has grown past the limit.
        file=pb.File(name=file.path.name, data=stream.read(MAX_FILE_BYTES + 1)),
        url=url,
        metadata=defaults.metadata,
        allowed_groups=defaults.allowed_groups,
        source=source.name,
        edition=defaults.edition,
    )
    return Upload(display(file.path), document, file.size)


def _read_records(
    source: Source, file: File, stream: BinaryIO, defaults: Defaults
) -> Iterator[Upload | Failure]:
    lines: dict[str, int] = {}
    number = 0
    for number, record, size in stream_json_lines(stream):
        name = f"{display(file.path)}, line {number}"
        try:
            if isinstance(record, InvalidInputError):
                raise record
            document_id = source.prefix + _record_id(record)
        except InvalidInputError as error:
            source.complete = False
            yield Failure(name, str(error))
            continue
        source.present.add(document_id)
        try:
            if lines.setdefault(document_id, number) != number:
                raise InvalidInputError(f"line {lines[document_id]} has the same '_id'")
            yield Upload(name, _document(document_id, record, source, defaults), size)
        except InvalidInputError as error:
            yield Failure(name, str(error))
    if not number:
        raise InvalidInputError("the file is empty")


def _record_id(record: dict[str, Any]) -> str:
    if (value := record.get("_id")) is None:
        raise InvalidInputError("there is no '_id'")
    if type(value) not in (str, int) or value == "":
        raise InvalidInputError("'_id' must be a whole number or text that is not empty")
    return str(value)


def _document(
    document_id: str, record: dict[str, Any], source: Source, defaults: Defaults
) -> pb.DocumentInput:
    if record.get("text") is None:
        raise InvalidInputError("there is no 'text'")
    metadata = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in _field(record, "metadata", dict, "an object").items()
        if value is not None
    }
    url = defaults.url_prefix and defaults.url_prefix + quote(document_id.removeprefix(source.prefix))
    document = pb.DocumentInput(
        id=document_id,
        title=_field(record, "title", str, "text"),
        text=_field(record, "text", str, "text"),
        url=_field(record, "url", str, "text") or url,
        metadata=defaults.metadata | metadata,
        allowed_groups=_names(record, "allowed_groups") or defaults.allowed_groups,
        source=source.name,
        edition=pb.Edition(
            effective_from=_field(record, "effective_from", str, "a date") or defaults.edition.effective_from,
            effective_until=_field(record, "effective_until", str, "a date")
            or defaults.edition.effective_until,
            supersedes=[source.prefix + older for older in _names(record, "supersedes")]
            or defaults.edition.supersedes,
        ),
    )
    if document.ByteSize() > _RECORD_BYTES:
        raise InvalidInputError(
            f"the line is over the limit of {_RECORD_BYTES // MIB} MiB; split the document"
        )
    return document


def _names(record: dict[str, Any], key: str) -> list[str]:
    names = _field(record, key, list, "a list of names")
    if not all(isinstance(name, str) for name in names):
        raise InvalidInputError(f"{key!r} must be a list of names")
    return names


def _field(record: dict[str, Any], key: str, kind: type[T], expected: str) -> T:
    if (value := record.get(key)) is None:
        return kind()
    if not isinstance(value, kind):
        raise InvalidInputError(f"{key!r} must be {expected}")
    return value
