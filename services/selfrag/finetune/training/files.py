"""The files that training reads and writes."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from selfrag.errors import InvalidInputError

Row = dict[str, Any]


def read_rows(path: Path, required: Mapping[str, type]) -> Iterator[tuple[str, Row]]:
    """Yield each object of a JSON Lines file, preceded by its file and line for error messages."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            place = f"{path}, line {number}"
            try:
                row = json.loads(line)
                json.dumps(row, ensure_ascii=False).encode()  # Refuses half a surrogate pair.
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise InvalidInputError(f"{place}: it is not a JSON object in UTF-8")
            require(place, row, required)
            yield place, row


def require(place: str, row: Row, required: Mapping[str, type]) -> None:
    for key, kind in required.items():
        if not isinstance(row.get(key), kind):
            raise InvalidInputError(f"{place}: it needs {key!r}, as {'a list' if kind is list else 'text'}")


def describe_file(path: Path) -> dict[str, str]:
    """A file's name and digest, for a manifest or a report."""
    with path.open("rb") as file:
        return {"name": path.name, "digest": f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"}


def write_whole(path: Path, text: str) -> None:
    """Replace a file, so that a crash leaves either the old one or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.tmp")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def write_json(path: Path, value: Row) -> None:
    write_whole(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    write_whole(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
